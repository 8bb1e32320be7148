#include "libmetrics/process/program.h"

#include "libutil/text.h"

#include <ctype.h>

#define COMM_LENGTH 15 /* The kernel cuts a program's name to this. */
#define MOST_NAME_BYTES 100
#define MOST_LINE_BYTES 1024

/* Each of these lists has a space before and after every word. */
static const char launchers[] =
	" init systemd sshd sshd-session dropbear login getty agetty tmux screen SCREEN zellij "
	"containerd containerd-shim "
	"containerd-shim-runc-v2 dockerd docker-init conmon runc crun tini dumb-init lxc-start "
	"kubelet "
	"supervisord runsv runsvdir s6-supervise inetd xinetd udevd systemd-udevd dbus-daemon ";
static const char schedulers[] = " cron crond anacron atd fcron ";
static const char wrappers[] =
	" sudo doas su runuser setpriv gosu su-exec env nice ionice chrt taskset numactl timeout "
	"flock nohup "
	"setsid stdbuf time xargs run-parts chronic systemd-cat chroot unshare nsenter eatmydata ";
static const char builders[] = " make gmake ninja cargo bazel apt apt-get dpkg rpm logrotate ";
/* Many programs have a script of such a name, so it is shown with its folder. */
static const char common_scripts[] = " main.py app.py server.py manage.py run.py __main__.py "
				     "index.js main.js app.js server.js cli.js "
				     "index.php run run.sh ";
/* A cron entry often starts with one of these, and runs its real command afterwards. */
static const char preludes[] = " cd test [ sleep export . source umask set if ";
/* The first of these stand right before a command. With the second, no one command is the entry. */
static const char prefixes[] = " then exec ";
static const char keywords[] = " command for while until case select do done else elif fi esac ";

/* How to find the script among an interpreter's arguments. The first three are flags' letters. */
static const struct interpreter {
	const char *names;
	const char *without_script; /* The code is in an argument, or comes from standard input. */
	const char *with_value;	    /* A value follows, in the same word or the next. */
	const char *with_suffix;    /* The rest of the word is a value. */
	const char *long_without_script, *long_with_value;
	bool is_shell;
	bool has_whole_flags; /* Its flags are words, and not letters that can be joined. */
} interpreters[] = {
	{ " sh bash dash zsh ksh ash mksh fish csh tcsh ", "cs", "oO", "", " --command ",
	  " --rcfile --init-file ", .is_shell = true },
	{ " python pypy ", "c", "WXQ", "", "", " --check-hash-based-pycs ", .is_shell = false },
	{ " perl ", "eE", "I", "MmCDFVxid", "", "", .is_shell = false },
	{ " ruby ", "e", "IrCE", "WFxiK", "", " --encoding --enable --disable ",
	  .is_shell = false },
	{ " node nodejs ", "ep", "rC", "", " --eval --print ",
	  " --require --import --loader --experimental-loader --env-file --conditions --title "
	  "--input-type "
	  "--inspect-port ",
	  .is_shell = false },
	{ " php ", "rRBESa", "cdtz", "", " --run --server -- ", " --define --php-ini ",
	  .is_shell = false },
	{ " lua luajit ", "e", "l", "", "", "", .is_shell = false },
	{ " java ", "", "", "", "",
	  " -cp -classpath --class-path -p --module-path --upgrade-module-path --add-modules "
	  "--limit-modules "
	  "--add-opens --add-exports --add-reads --patch-module --enable-native-access --source ",
	  .has_whole_flags = true },
	{ " dotnet mono ", "", "", "", "", "", .has_whole_flags = true },
};

static bool lists(const char *list, const char *word, size_t length)
{
	for (const char *at = list; length && (at = strchr(at, ' ')) && *++at;)
		if (!strncmp(at, word, length) && at[length] == ' ' && !memchr(at, ' ', length))
			return true;
	return false;
}

static bool is_listed(const char *list, const char *word)
{
	return lists(list, word, strlen(word));
}

static const struct interpreter *interpreter_named(const char *name)
{
	size_t length = strlen(name);

	while (length && (isdigit((unsigned char)name[length - 1]) || name[length - 1] == '.'))
		length--;
	for (size_t i = 0; i < OP_LEN(interpreters); i++)
		if (lists(interpreters[i].names, name, length))
			return &interpreters[i];
	return NULL;
}

/* What an interpreter was told to run. At most one of the members is set. */
struct script {
	const char *path, *module, *code;
};

/* Takes in one word of joined flags. Returns true if that settles what is run. */
static bool take_letters(const struct interpreter *how, const char *word, struct op_cursor *rest,
			 struct script *script)
{
	for (const char *at = word + 1; *at && !strchr(how->with_suffix, *at); at++) {
		if (strchr(how->without_script, *at)) {
			script->code = *at == 'c' ? op_take_cstring(rest) : "";
			return true;
		}
		if (*at == 'm' && is_listed(how->names, "python")) {
			script->module = at[1] ? at + 1 : op_take_cstring(rest);
			return true;
		}
		if (strchr(how->with_value, *at)) {
			if (!at[1])
				op_take_cstring(rest);
			break;
		}
	}
	return false;
}

static bool has_extension(const char *path)
{
	const char *dot = strrchr(op_base_name(path), '.');

	return dot && isalpha((unsigned char)dot[1]) && !strpbrk(path, " =:@");
}

static bool is_descriptor(const char *path)
{
	return op_starts_with(path, "/dev/fd/") || op_starts_with(path, "/proc/") ||
	       !strcmp(path, "/dev/stdin");
}

/* A word after an unknown flag may be its value, so from there on a script needs an extension. */
static struct script find_script(const struct interpreter *how, struct op_cursor rest)
{
	struct script script = { 0 };
	bool is_unsure = false;

	while (rest.left) {
		const char *word = op_take_cstring(&rest);
		bool is_flag = *word == '-' || (*word == '+' && how->is_shell) ||
			       (*word == '@' && how->has_whole_flags);

		if (!is_flag && is_unsure && !has_extension(word))
			continue;
		if ((!is_flag && !is_descriptor(word)) || !strcmp(word, "-")) {
			script.path = is_flag || !*word ? NULL : word;
			break;
		}
		if (!is_flag || lists(how->long_without_script, word, strcspn(word, "="))) {
			script.code = "";
			break;
		}
		if (is_listed(how->long_with_value, word))
			op_take_cstring(&rest);
		else if (word[1] == '-')
			is_unsure |= word[2] && !strchr(word, '=');
		else if (!how->has_whole_flags && take_letters(how, word, &rest, &script))
			break;
	}
	return script;
}

/* `folder` is the last part of the process's working directory, or "". */
static char *title_of_script(const char *path, const char *folder)
{
	const char *base = op_base_name(path), *start = base;

	if (*folder && *folder != '/' &&
	    is_listed(common_scripts, path + (op_starts_with(path, "./") ? 2 : 0)))
		return op_format("%.*s/%s", MOST_NAME_BYTES, folder, base);
	if (base > path && is_listed(common_scripts, base))
		for (start = base - 1; start > path && start[-1] != '/';)
			start--;
	return op_format("%.*s", MOST_NAME_BYTES, *start == '.' || *start == '/' ? base : start);
}

/* Returns the program that a shell's text runs first, or NULL unless that is plain to see. */
static char *find_entry(const char *code)
{
	static const char plain[] =
		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-+~[";

	for (const char *at = code; *(at += strspn(at, " \t&|;({"));) {
		size_t length = strspn(at, plain);
		OP_AUTO_FREE char *word = op_memdup(at, length);

		if (!length || !strchr(" \t&|;<>", at[length]) || isdigit((unsigned char)*word) ||
		    is_listed(wrappers, op_base_name(word)) ||
		    (is_listed(keywords, word) && !op_starts_with(at, "command -v")) ||
		    interpreter_named(op_base_name(word)))
			return NULL;
		if (is_listed(prefixes, word))
			at += length;
		else if (is_listed(preludes, word) || is_listed(keywords, word))
			at += strcspn(at, "&|;'\"\\");
		else
			return title_of_script(word, "");
	}
	return NULL;
}

static enum op_role role_of(const char *name, enum op_role otherwise)
{
	return is_listed(launchers, name)    ? OP_LAUNCHER
	       : is_listed(schedulers, name) ? OP_SCHEDULER
	       : is_listed(wrappers, name)   ? OP_WRAPPER
	       : is_listed(builders, name)   ? OP_JOB
					     : otherwise;
}

static struct op_program interpreted(const struct interpreter *how, const char *name,
				     struct op_cursor rest, const char *folder)
{
	struct script script = find_script(how, rest);
	struct op_program program = { 0 };

	if (script.path || (script.module && *script.module)) {
		program.title = script.path ? title_of_script(script.path, folder)
					    : op_format("%.*s", MOST_NAME_BYTES, script.module);
		program.name = op_format("%s %s%s", name, script.path ? "" : "-m ", program.title);
		program.role = role_of(program.title, OP_JOB);
		return program;
	}
	return (struct op_program){ op_strdup(name), op_strdup(name),
				    how->is_shell && script.code ? find_entry(script.code) : NULL,
				    !how->is_shell ? OP_ORDINARY
				    : script.code  ? OP_WRAPPER
						   : OP_SHELL };
}

/*
 * The kernel's name for a process is that of the file that was run, even if it is a link. It is
 * completed from the first argument, and cut where a server has put its state after it.
 */
struct op_program op_program_of(const char *comm, struct op_cursor arguments, const char *folder)
{
	const char *first = op_take_cstring(&arguments),
		   *base = op_base_name(first + (*first == '-'));
	const struct interpreter *how = interpreter_named(base);

	if (how)
		return interpreted(how, base, arguments, folder);
	bool is_cut =
		strlen(comm) == COMM_LENGTH && op_starts_with(base, comm) && !strchr(comm, ' ');
	const char *whole = is_cut ? base : comm, *state = strstr(whole, ": ");
	size_t length = is_cut ? strcspn(whole, " ") : strlen(whole);

	length = state ? OP_MIN(length, (size_t)(state - whole)) : length;
	char *name = op_format("%.*s", (int)OP_MIN(length, MOST_NAME_BYTES), whole);

	return (struct op_program){ name, op_strdup(name), NULL, role_of(name, OP_ORDINARY) };
}

/*
 * The threads of one kind differ only in what follows the slash, as in kworker/0:1 and
 * kworker/u8:2.
 */
struct op_program op_kernel_program(const char *comm)
{
	const char *slash = strchr(comm, '/');
	bool is_numbered =
		slash && (isdigit((unsigned char)slash[1]) || op_starts_with(comm, "kworker"));

	return (struct op_program){
		op_format("[%.*s]", is_numbered ? (int)(slash - comm) : COMM_LENGTH, comm),
		op_strdup("[kernel]"), NULL, OP_LAUNCHER
	};
}

struct op_program op_program_copy(const struct op_program *program)
{
	return (struct op_program){ op_strdup(program->name), op_strdup(program->title),
				    op_strdup(program->entry), program->role };
}

void op_program_deinit(struct op_program *program)
{
	free(program->name);
	free(program->title);
	free(program->entry);
	*program = (struct op_program){ 0 };
}

char *op_command_line_of(struct op_cursor arguments)
{
	while (arguments.left && !arguments.at[arguments.left - 1])
		arguments.left--;
	size_t length = OP_MIN(arguments.left, MOST_LINE_BYTES);
	char *line = op_memdup(arguments.at, length);

	for (size_t i = 0; i < length; i++)
		if (!line[i])
			line[i] = ' ';
	if (length < arguments.left)
		memset(line + length - strlen("..."), '.', strlen("..."));
	return line;
}

/* A program that starts a session of its own, as a daemon does, leaves the job that ran it. */
static const char *job_above(const struct op_program *program, const struct op_lineage *lineage,
			     bool leads_session)
{
	if (program->role == OP_WRAPPER)
		return lineage->job ? lineage->job : lineage->scheduler ? program->entry : NULL;
	return (program->role == OP_ORDINARY || program->role == OP_SHELL) && !leads_session
		       ? lineage->job
		       : NULL;
}

char *op_job_of(const struct op_program *program, const struct op_lineage *lineage,
		bool leads_session)
{
	const char *above = job_above(program, lineage, leads_session),
		   *job = above ? above : program->title;

	return lineage->scheduler && program->role < OP_LAUNCHER
		       ? op_format("%s (%s)", job, lineage->scheduler)
		       : op_strdup(job);
}

struct op_lineage op_lineage_below(const struct op_program *program,
				   const struct op_lineage *lineage, bool leads_session)
{
	const char *above = job_above(program, lineage, leads_session);

	if (program->role >= OP_LAUNCHER)
		return (struct op_lineage){ NULL, program->role == OP_LAUNCHER
							  ? NULL
							  : op_strdup(strcmp(program->name, "crond")
									      ? program->name
									      : "cron") };
	return (struct op_lineage){
		op_strdup(above || program->role >= OP_WRAPPER ? above : program->title),
		op_strdup(lineage->scheduler)
	};
}

void op_lineage_deinit(struct op_lineage *lineage)
{
	free(lineage->job);
	free(lineage->scheduler);
	*lineage = (struct op_lineage){ 0 };
}
