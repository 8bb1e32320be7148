/*
 * The live view: the gauges and a table of applications or processes above one of symbols, or a
 * page of text about a symbol.
 */
#include "tools/optop/optop.h"

#include "libutil/clock.h"
#include "libutil/terminal.h"

#include <curses.h>
#include <locale.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <wchar.h>

#define ESCAPE 27
#define HOT_PERCENT 5
#define LEAST_LINES_WITH_GAUGES 16
#define LEAP 30			      /* The windows that a replay passes at a leap. */
#define FIRST_DELAY_NS (1200 * OP_MS) /* a recorder has written its first window by then */

enum pane { APPLICATIONS, SYMBOLS, PANES };

struct cursor {
	size_t at, first; /* the chosen row, and the first that is shown */
	size_t count, height;
};

struct screen {
	struct job *job;
	struct snapshot *snapshot;
	struct entries shown[PANES];
	struct cursor cursors[PANES], page_cursor;
	enum pane pane;
	struct op_list page; /* its first line is its title; empty if the tables are shown */
	bool is_paused, is_typing, is_over;
};

/* Fills the row, and cuts the text by its width on the screen. */
static void put_row(int row, attr_t look, const char *text)
{
	mbstate_t state = { 0 };
	wchar_t letter;
	int column = 0;

	attrset(look);
	mvhline(row, 0, ' ' | look, COLS);
	for (size_t size; *text; text += size) {
		size = mbrtowc(&letter, text, MB_CUR_MAX, &state);
		bool is_shown = size <= MB_CUR_MAX && wcwidth(letter) >= 0;
		int width = *text == '\t' ? 4 - column % 4 : is_shown ? wcwidth(letter) : 1;

		if (column + width > COLS) {
			if (text[strspn(text, " ")])
				mvaddstr(row, COLS - 1, MB_CUR_MAX > 1 ? OP_CUT_MARK : ">");
			break;
		}
		if (*text != '\t')
			mvaddnstr(row, column, is_shown ? text : "?", is_shown ? (int)size : 1);
		column += width;
		if (size > MB_CUR_MAX) {
			size = 1;
			state = (mbstate_t){ 0 };
		}
	}
}

static void put_owned_row(int row, attr_t look, char *text)
{
	put_row(row, look, text);
	free(text);
}

static void fit(struct cursor *cursor, size_t count, int height)
{
	cursor->count = count;
	cursor->height = (size_t)OP_MAX(height, 1);
	cursor->at = OP_MIN(cursor->at, count - !!count);
	cursor->first =
		OP_MIN(cursor->first, OP_MIN(cursor->at, count - OP_MIN(count, cursor->height)));
	if (cursor->at >= cursor->first + cursor->height)
		cursor->first = cursor->at + 1 - cursor->height;
}

static void draw_pane(struct screen *screen, enum pane pane, int top, int height)
{
	const struct entries *entries = &screen->shown[pane];
	struct cursor *cursor = &screen->cursors[pane];

	fit(cursor, entries->len, height - 1);
	put_owned_row(top, A_BOLD | A_UNDERLINE, entry_heading(screen->snapshot, pane == SYMBOLS));
	for (size_t i = cursor->first; i < entries->len && i < cursor->first + cursor->height; i++)
		put_owned_row(++top,
			      (pane == screen->pane && i == cursor->at ? A_REVERSE : 0) |
				      (entries->at[i].self >= HOT_PERCENT ? A_BOLD : 0),
			      entry_text(screen->snapshot, &entries->at[i]));
}

/* Returns what the second line starts with. The caller frees it. */
static char *describe_state(const struct screen *screen)
{
	const struct job *job = screen->job;

	if (job->steps.len)
		return op_format("REPLAY %zu of %zu  ", job->step + 1, job->steps.len);
	return op_strdup(job->feed.has_ended ? "ENDED  " : screen->is_paused ? "PAUSED  " : "");
}

static void draw_tables(struct screen *screen)
{
	const struct choice *choice = &screen->job->choice;
	OP_AUTO_LIST struct op_list gauges = { 0 };
	OP_AUTO_FREE char *state = describe_state(screen);
	OP_AUTO_FREE char *raw =
		op_format("%sby %s%s%s%s%s%s%s", state, order_names[choice->order],
			  choice->is_reversed ? ", reversed" : "", choice->program ? "  in: " : "",
			  choice->program ? choice->program : "",
			  *choice->filter || screen->is_typing ? "  filter: " : "", choice->filter,
			  screen->is_typing ? "_" : "");
	int top = 1;

	put_owned_row(0, A_BOLD, snapshot_title(screen->snapshot));
	if (LINES >= LEAST_LINES_WITH_GAUGES)
		snapshot_gauges(screen->snapshot, &gauges);
	OP_EACH (line, gauges)
		put_row(top++, A_NORMAL, *line);
	put_owned_row(top++, A_NORMAL, op_printable(raw));
	int room = LINES - top - 2,
	    height = OP_MAX(2, OP_MIN((int)screen->shown[APPLICATIONS].len + 1,
				      room / (choice->is_grouped ? 2 : 3)));

	draw_pane(screen, APPLICATIONS, top, height);
	draw_pane(screen, SYMBOLS, top + height + 1, room - height);
	put_row(LINES - 1, A_REVERSE,
		screen->is_typing	 ? "Type to filter  Enter done  Esc clear"
		: screen->job->steps.len ? "q quit  Left Right step  < > leap  g group  m memory  "
					   "d disk  Enter open  Esc back"
					 : "q quit  g group  s sort  m memory  d disk  / filter  p "
					   "pause  Tab table  c callers  a annotate");
}

static void draw_page(struct screen *screen)
{
	struct cursor *cursor = &screen->page_cursor;

	fit(cursor, screen->page.len - 1, LINES - 2);
	put_row(0, A_BOLD, screen->page.at[0]);
	for (size_t i = 0; i < cursor->height && cursor->first + i < cursor->count; i++)
		put_row((int)i + 1, cursor->first + i == cursor->at ? A_REVERSE : A_NORMAL,
			screen->page.at[cursor->first + i + 1]);
	put_row(LINES - 1, A_REVERSE,
		"q or Esc back  arrows, PgUp and PgDn move  c callers  a annotate");
}

static void choose_rows(struct screen *screen)
{
	const struct entries *all[] = { &screen->snapshot->applications,
					&screen->snapshot->symbols };

	for (enum pane pane = 0; pane < PANES; pane++) {
		free(screen->shown[pane].at);
		screen->shown[pane] = snapshot_choose(all[pane], &screen->job->choice);
	}
}

static const struct entry *chosen_in(const struct screen *screen, enum pane pane)
{
	size_t at = screen->cursors[pane].at;

	return at < screen->shown[pane].len ? &screen->shown[pane].at[at] : NULL;
}

/* A cursor that has been moved stays with its entry. */
static void update(struct screen *screen)
{
	const struct job *job = screen->job;
	struct snapshot *older = screen->snapshot;
	struct entry followed[PANES] = { 0 };

	for (enum pane pane = 0; pane < PANES; pane++)
		if (screen->cursors[pane].at && chosen_in(screen, pane))
			followed[pane] = *chosen_in(screen, pane);
	screen->snapshot = snapshot_take(job);
	choose_rows(screen);
	for (enum pane pane = 0; pane < PANES; pane++)
		OP_EACH (entry, screen->shown[pane])
			if (op_same_text(entry->name, followed[pane].name) &&
			    op_same_text(entry->program, followed[pane].program))
				screen->cursors[pane].at = (size_t)(entry - screen->shown[pane].at);
	snapshot_free(older);
}

/* A listing opens at its line with the most samples, which is the first number in it. */
static void open_page(struct screen *screen, bool of_code)
{
	const struct entry *entry = chosen_in(screen, SYMBOLS);
	uint64_t most = 0;

	if (!entry)
		return;
	op_list_deinit(&screen->page);
	(of_code ? page_of_code : page_of_callers)(screen->snapshot, entry, &screen->page);
	screen->page_cursor = (struct cursor){ 0 };
	for (size_t i = 1; of_code && i < screen->page.len; i++) {
		uint64_t samples = strtoull(screen->page.at[i], NULL, 10);

		if (samples > most && samples <= entry->samples && *screen->page.at[i] == ' ') {
			most = samples;
			screen->page_cursor =
				(struct cursor){ i - 1, .first = i - OP_MIN(i, (size_t)LINES / 2) };
		}
	}
}

static bool move_cursor(struct cursor *cursor, int key)
{
	size_t step = key == KEY_PPAGE || key == KEY_NPAGE ? cursor->height
		      : key == KEY_HOME || key == KEY_END  ? cursor->count
							   : 1;

	if (key == KEY_UP || key == 'k' || key == KEY_PPAGE || key == KEY_HOME)
		cursor->at -= OP_MIN(cursor->at, step);
	else if (key == KEY_DOWN || key == 'j' || key == KEY_NPAGE || key == KEY_END)
		cursor->at = OP_MIN(cursor->at + step, cursor->count - !!cursor->count);
	else
		return false;
	return true;
}

static bool is_enter(int key)
{
	return key == '\n' || key == '\r' || key == KEY_ENTER;
}

static void type(struct screen *screen, int key)
{
	char *filter = screen->job->choice.filter;
	size_t length = strlen(filter);

	if (key == ESCAPE)
		length = 0;
	else if (key == KEY_BACKSPACE || key == 127 || key == '\b')
		while (length && (filter[--length] & 0xc0) == 0x80)
			;
	else if (key >= ' ' && key <= 255 && length + 1 < sizeof screen->job->choice.filter)
		filter[length++] = (char)key;
	filter[length] = '\0';
	screen->is_typing = key != ESCAPE && !is_enter(key);
}

static void show_only(struct screen *screen, const struct entry *application)
{
	free(screen->job->choice.program);
	screen->job->choice.program = application ? op_strdup(application->name) : NULL;
	screen->pane = application || !screen->job->choice.is_grouped ? SYMBOLS : APPLICATIONS;
}

static void change_choice(struct screen *screen, int key)
{
	struct choice *choice = &screen->job->choice;

	if (screen->is_typing) {
		type(screen, key);
	} else if (key == 's') {
		choice->order = choice->order < BY_IMAGE ? choice->order + 1 : BY_SELF;
	} else if (key == 'm' || key == 'd') {
		choice->order = key == 'm' ? BY_MEMORY : BY_DISK;
	} else if (key == 'r') {
		choice->is_reversed = !choice->is_reversed;
	} else if (is_enter(key)) {
		show_only(screen, chosen_in(screen, APPLICATIONS));
	} else if (key == ESCAPE) {
		show_only(screen, NULL);
		*choice->filter = '\0';
	} else {
		return;
	}
	screen->cursors[SYMBOLS].at = 0;
	choose_rows(screen);
}

static void next_grouping(struct screen *screen)
{
	struct choice *choice = &screen->job->choice;

	choice->key = choice->is_grouped ? choice->key + 1 : OP_KEY_PROCESS;
	choice->is_grouped = choice->key < OP_PROCESS_KEYS;
	show_only(screen, NULL);
	screen->cursors[APPLICATIONS].at = screen->cursors[SYMBOLS].at = 0;
	update(screen);
}

/* Returns false if the key does not move a replay. t and T are the keys that atop has for it. */
static bool step_replay(struct screen *screen, int key)
{
	struct job *job = screen->job;
	size_t distance = key == '<' || key == '>' ? LEAP : 1;

	if (!job->steps.len)
		return false;
	if (key == KEY_RIGHT || key == 't' || key == 'n' || key == '>')
		job->step = OP_MIN(job->step + distance, job->steps.len - 1);
	else if (key == KEY_LEFT || key == 'T' || key == 'b' || key == '<')
		job->step -= OP_MIN(job->step, distance);
	else
		return false;
	update(screen);
	return true;
}

static void take_key(struct screen *screen, int key)
{
	if (screen->is_typing) {
		change_choice(screen, key);
		return;
	}
	if (move_cursor(screen->page.len ? &screen->page_cursor : &screen->cursors[screen->pane],
			key))
		return;
	if (key == 'a' || key == 'c' || (is_enter(key) && screen->pane == SYMBOLS))
		open_page(screen, key == 'a');
	else if (screen->page.len && (key == 'q' || key == ESCAPE))
		op_list_deinit(&screen->page);
	else if (screen->page.len || step_replay(screen, key))
		return;
	else if (key == 'g')
		next_grouping(screen);
	else if (key == 'q')
		screen->is_over = true;
	else if (key == 'p' || key == ' ')
		screen->is_paused = !screen->is_paused;
	else if (key == '\t')
		screen->pane = (screen->pane + 1) % PANES;
	else if (key == '/')
		screen->is_typing = true;
	else
		change_choice(screen, key);
}

static void take_signal(struct screen *screen, int number)
{
	struct winsize size;
	sigset_t pending;

	if (number == SIGTSTP) {
		endwin();
		feed_guard_terminal(&screen->job->feed, false);
		raise(SIGSTOP);
		sigpending(&pending);
		screen->is_over = sigismember(&pending, SIGTERM) || sigismember(&pending, SIGHUP);
		if (screen->is_over) /* in the background, drawing would stop it again */
			return;
		refresh();
		feed_guard_terminal(&screen->job->feed, true);
	}
	if (number != SIGTSTP && number != SIGWINCH)
		screen->is_over = true;
	else if (!ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) && size.ws_row && size.ws_col)
		resizeterm(size.ws_row, size.ws_col);
	clearok(curscr, true);
}

static struct op_error *watch(struct screen *screen)
{
	struct job *job = screen->job;
	uint64_t next_ns = op_now_ns() + OP_MIN(job->delay_ns, FIRST_DELAY_NS), updates = 0;

	update(screen);
	while (!screen->is_over) {
		erase();
		(screen->page.len ? draw_page : draw_tables)(screen);
		refresh();

		int number = job_wait(job, next_ns, true);

		if (number)
			take_signal(screen, number);
		for (int key; !screen->is_over && (key = getch()) != ERR;)
			take_key(screen, key);
		if (job->steps.len)
			next_ns = op_now_ns() + OP_HOUR;
		if (screen->is_over || op_now_ns() < next_ns)
			continue;
		bool is_still = screen->is_paused || screen->page.len || job->feed.has_ended;

		OP_TRY(feed_check(&job->feed));
		if (!is_still)
			update(screen);
		screen->is_over |= !is_still && updates++ == job->count && job->count;
		next_ns = op_now_ns() + job->delay_ns;
	}
	return NULL;
}

struct op_error *run_screen(struct job *job)
{
	struct screen screen = { job, .pane = job->choice.is_grouped ? APPLICATIONS : SYMBOLS };

	setlocale(LC_CTYPE, "");
	SCREEN *terminal = newterm(NULL, stdout, stdin);

	if (!terminal)
		return op_remedy(op_fail("ncurses does not know this terminal"),
				 "set TERM, to xterm say; or give --batch");
	cbreak();
	noecho();
	curs_set(0);
	keypad(stdscr, true);
	nodelay(stdscr, true);
	set_escdelay(50);
	feed_guard_terminal(&job->feed, true);
	struct op_error *err = watch(&screen);

	if (!isendwin())
		endwin();
	feed_guard_terminal(&job->feed, false);
	delscreen(terminal);
	snapshot_free(screen.snapshot);
	op_list_deinit(&screen.page);
	for (enum pane pane = 0; pane < PANES; pane++)
		free(screen.shown[pane].at);
	return err;
}
