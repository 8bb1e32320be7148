/*
 * Parses a point in time. Text that could mean two different times is refused.
 *
 * A face is what a local clock and calendar show, as seconds since 1970 as if that were UTC.
 */
#include "libutil/when.h"

#include "libutil/text.h"

#include <ctype.h>
#include <strings.h>

#define NONE (-1)
#define LONGEST_TEXT 100
#define LAST_YEAR 2261 /* nanoseconds since 1970 fit in 63 bits until then */
#define DAY_SECONDS 86400L
#define DIGITS "0123456789"
#define FORMS                                                                                      \
	"write 03:00, 'yesterday 03:00', '2026-12-25 03:00', 2026-12-25T03:00Z, @SECONDS, 10m, "   \
	"'2 hours ago' or mark:TEXT"

/* What was written. Each number is NONE until it is given. */
struct parts {
	int year, month, day, weekday, days_ago;
	int hour, minute, second;
	uint64_t fraction_ns;
	bool says_last, has_offset, is_wrong, is_ambiguous;
	long offset;  /* seconds east of UTC */
	char zone[8]; /* the name of a local zone, or "" */
};

static void set(struct parts *parts, int *field, int value)
{
	parts->is_wrong |= *field != NONE;
	*field = value;
}

/* Takes a number of up to `most` digits, or returns NONE if there is no digit. */
static int take_number(const char **at, int most)
{
	int value = NONE;

	for (; most-- && isdigit((unsigned char)**at); ++*at)
		value = 10 * OP_MAX(value, 0) + (**at - '0');
	return value;
}

static bool take_before_digit(const char **at, const char *marks)
{
	bool found = **at && strchr(marks, **at) && isdigit((unsigned char)(*at)[1]);

	*at += found;
	return found;
}

static uint64_t take_fraction(const char **at)
{
	uint64_t fraction_ns = 0, scale = OP_SECOND;

	if (take_before_digit(at, ".,"))
		for (; isdigit((unsigned char)**at); ++*at)
			fraction_ns += (uint64_t)(**at - '0') * (scale /= 10);
	return fraction_ns;
}

/* Takes a time of day, such as 3, 3:00, 03:00:05.5 or 030005. */
static void take_clock(const char **at, struct parts *parts)
{
	int *const fields[] = { &parts->minute, &parts->second };

	set(parts, &parts->hour, take_number(at, 2));
	for (size_t i = 0; i < OP_LEN(fields); i++) {
		take_before_digit(at, ":");
		parts->is_wrong |= strspn(*at, DIGITS) == 1;
		*fields[i] = take_number(at, 2);
	}
	if (parts->second != NONE)
		parts->fraction_ns = take_fraction(at);
}

/* Takes 2026-12-25, 25.12.2026, 12/25/2026 or 12/25. With dots, the day comes before the month. */
static void take_numeric_date(const char **at, struct parts *parts)
{
	bool year_first = strspn(*at, DIGITS) == 4;
	int first = take_number(at, 4);
	const char mark[] = { *(*at)++, '\0' };
	int second = take_number(at, 2);
	int third = take_before_digit(at, mark) ? take_number(at, 4) : NONE;
	bool has_dots = *mark == '.' && (third != NONE || **at == '.');
	bool day_first = has_dots || first > 12;

	if (year_first) {
		set(parts, &parts->year, first);
		set(parts, &parts->month, second);
		set(parts, &parts->day, third);
		return;
	}
	parts->is_ambiguous |= (third != NONE && third < 100) || (*mark == '.' && !has_dots) ||
			       (!day_first && second <= 12 && first != second);
	set(parts, &parts->year, third);
	set(parts, &parts->month, day_first ? second : first);
	set(parts, &parts->day, day_first ? first : second);
}

static void take_digits(const char **at, struct parts *parts, bool after_t)
{
	size_t count = strspn(*at, DIGITS);
	const char *after = *at + count, *word = after + strspn(after, " ");

	if (after_t || (count <= 2 && (*after == ':' || op_starts_with(word, "am") ||
				       op_starts_with(word, "pm")))) {
		take_clock(at, parts);
	} else if (count <= 4 && take_before_digit(&after, "-/.") && parts->month == NONE) {
		take_numeric_date(at, parts);
	} else if (count == 8) {
		set(parts, &parts->year, take_number(at, 4));
		set(parts, &parts->month, take_number(at, 2));
		set(parts, &parts->day, take_number(at, 2));
	} else {
		parts->is_wrong |= count > 2 && count != 4;
		set(parts, count == 4 ? &parts->year : &parts->day, take_number(at, 4));
	}
}

static void take_offset(const char **at, struct parts *parts)
{
	long sign = *(*at)++ == '-' ? -1 : 1, hours = take_number(at, 2);

	take_before_digit(at, ":");
	long minutes = take_number(at, 2);

	parts->is_wrong |= hours == NONE || hours > 14 || minutes > 59 || parts->offset;
	parts->has_offset = true;
	parts->offset = sign * (hours * 3600 + OP_MAX(minutes, 0) * 60);
}

/* The position of the name that `word` is, or abbreviates to three letters or more; or NONE. */
static int position_among(const char *word, const char *const *names)
{
	for (int i = 0; names[i] && strlen(word) >= 3; i++)
		if (op_starts_with(names[i], word))
			return i;
	return NONE;
}

static bool is_among(const char *word, const char *list)
{
	OP_AUTO_FREE char *padded = op_format(" %s ", word);

	return strstr(list, padded);
}

static void apply_word(const char *word, struct parts *parts)
{
	static const char *const months[] = { "january",   "february", "march",	   "april",
					      "may",	   "june",     "july",	   "august",
					      "september", "october",  "november", "december",
					      NULL };
	static const char *const weekdays[] = { "sunday",   "monday", "tuesday",  "wednesday",
						"thursday", "friday", "saturday", NULL };
	int month = position_among(word, months), weekday = position_among(word, weekdays);

	if (month != NONE) {
		set(parts, &parts->month, month + 1);
	} else if (weekday != NONE) {
		set(parts, &parts->weekday, weekday);
	} else if (is_among(word, " today yesterday ")) {
		set(parts, &parts->days_ago, *word == 'y');
	} else if (is_among(word, " midnight noon ")) {
		set(parts, &parts->hour, *word == 'n' ? 12 : 0);
	} else if (is_among(word, " am pm ")) {
		parts->is_wrong |= parts->hour < 1 || parts->hour > 12;
		parts->hour = parts->hour % 12 + (*word == 'p' ? 12 : 0);
	} else if (!strcmp(word, "last")) {
		parts->says_last = true;
	} else if (is_among(word, " z utc gmt ")) {
		parts->has_offset = true;
	} else if (!is_among(word, " t at on of st nd rd th ")) {
		parts->is_wrong |= *parts->zone || strlen(word) < 3 || strlen(word) > 5 ||
				   !op_ends_with(word, "t");
		strncpy(parts->zone, word, sizeof parts->zone - 1);
	}
}

static struct parts take_parts(const char *at)
{
	struct parts parts = { NONE, NONE, NONE, NONE, NONE, NONE, NONE, NONE, .offset = 0 };

	parts.is_wrong = *at == '-';
	for (bool after_t = false; *at && !parts.is_wrong;) {
		size_t letters = strspn(at, "abcdefghijklmnopqrstuvwxyz");
		OP_AUTO_FREE char *word = op_memdup(at, letters);

		if (letters) {
			apply_word(word, &parts);
			at += letters;
		} else if (isdigit((unsigned char)*at)) {
			take_digits(&at, &parts, after_t);
		} else if ((*at == '+' || *at == '-') && parts.hour != NONE) {
			take_offset(&at, &parts);
		} else {
			parts.is_wrong |= !strchr(" \t,-/.:_", *at++);
		}
		after_t = !strcmp(word, "t");
	}
	bool has_date = parts.day != NONE || parts.month != NONE || parts.year != NONE;

	parts.is_wrong |= parts.says_last && parts.weekday == NONE;
	if (has_date)
		parts.is_wrong |=
			parts.day == NONE || parts.month == NONE || parts.days_ago != NONE;
	else
		parts.is_wrong |=
			parts.hour == NONE && parts.days_ago == NONE && parts.weekday == NONE;
	return parts;
}

static struct tm local_at(time_t time)
{
	struct tm local = { .tm_zone = "" };

	localtime_r(&time, &local);
	return local;
}

/*
 * Finds the first and the last instant that have this face, which differ only as daylight saving
 * ends. Returns false if the clocks never show the face.
 */
static bool find_instants(const struct parts *parts, time_t face, time_t found[2])
{
	static const long days[] = { -1, 1, -182, 182 };
	size_t count = 0;

	found[0] = found[1] =
		face - (parts->has_offset ? parts->offset : local_at(face - DAY_SECONDS).tm_gmtoff);
	for (size_t i = 0; !parts->has_offset && i < (*parts->zone ? OP_LEN(days) : 2); i++) {
		struct tm near = local_at(face + days[i] * DAY_SECONDS);
		time_t time = face - near.tm_gmtoff;

		if (*parts->zone ? strcasecmp(near.tm_zone, parts->zone) != 0
				 : local_at(time).tm_gmtoff != near.tm_gmtoff)
			continue;
		found[1] = time;
		if (!count++ || *parts->zone)
			found[0] = time;
	}
	return count || parts->has_offset;
}

static time_t seconds_into_day(const struct parts *parts)
{
	return OP_MAX(parts->hour, 0) * 3600L + OP_MAX(parts->minute, 0) * 60L +
	       OP_MAX(parts->second, 0);
}

static time_t face_at(const struct parts *parts, uint64_t wall_ns)
{
	time_t time = (time_t)(wall_ns / OP_SECOND);

	return time + (parts->has_offset ? parts->offset : local_at(time).tm_gmtoff);
}

/* Chooses the day for a time that has no date, and returns its face. */
static time_t choose_day(const struct parts *parts, uint64_t now_wall_ns, uint64_t after_wall_ns)
{
	bool is_bare = parts->days_ago == NONE && parts->weekday == NONE;
	time_t from = face_at(parts, is_bare && after_wall_ns ? after_wall_ns : now_wall_ns);
	time_t today = from / DAY_SECONDS, face = today * DAY_SECONDS + seconds_into_day(parts);

	if (parts->days_ago != NONE)
		return face - parts->days_ago * DAY_SECONDS;
	if (is_bare && after_wall_ns)
		return face > from ? face : face + DAY_SECONDS;
	if (is_bare)
		return face <= from ? face : face - DAY_SECONDS;
	face -= (today + 4 + 7 - parts->weekday) % 7 * DAY_SECONDS; /* 1970 began on a Thursday */
	return face <= (parts->says_last ? today * DAY_SECONDS - 1 : from) ? face
									   : face - 7 * DAY_SECONDS;
}

/* With no year, a date is the last one that has begun. False if there is no such date. */
static bool face_of_date(const struct parts *parts, uint64_t now_wall_ns, time_t *face)
{
	struct tm now = local_at((time_t)(now_wall_ns / OP_SECOND));
	struct tm date = { .tm_mon = parts->month - 1, .tm_mday = parts->day };

	date.tm_year = parts->year != NONE ? parts->year - 1900
					   : now.tm_year - (date.tm_mon * 32 + date.tm_mday >
							    now.tm_mon * 32 + now.tm_mday);
	*face = timegm(&date) + seconds_into_day(parts);
	return date.tm_mon == parts->month - 1 && date.tm_mday == parts->day &&
	       date.tm_year >= 70 && date.tm_year + 1900 <= LAST_YEAR &&
	       (parts->weekday == NONE || parts->weekday == date.tm_wday);
}

static struct op_error *parse_calendar(const char *text, uint64_t now_wall_ns,
				       uint64_t after_wall_ns, uint64_t *wall_ns)
{
	struct parts parts = take_parts(text);
	time_t face, found[2];

	if (parts.is_wrong)
		return op_remedy(op_fail("it is not a time"), FORMS);
	if (parts.is_ambiguous)
		return op_remedy(
			op_fail("it is ambiguous: its numbers can be read in several ways"),
			"write YEAR-MONTH-DAY HOUR:MINUTE, as in '2026-12-25 03:00'");
	if (parts.minute > 59 || parts.second > 60 || seconds_into_day(&parts) > DAY_SECONDS)
		return op_remedy(op_fail("there is no such time of day"), "give 00:00 to 24:00");
	if (parts.day == NONE)
		face = choose_day(&parts, now_wall_ns, after_wall_ns);
	else if (!face_of_date(&parts, now_wall_ns, &face))
		return op_remedy(op_fail("there is no such date"),
				 "check its day, month and any weekday; years go from 1970 to %d",
				 LAST_YEAR);
	bool is_bare = parts.day == NONE && parts.days_ago == NONE && parts.weekday == NONE;

	if (is_bare && after_wall_ns && face - face_at(&parts, after_wall_ns) > 22 * 3600L &&
	    face / DAY_SECONDS > face_at(&parts, after_wall_ns) / DAY_SECONDS)
		return op_remedy(
			op_fail("it is ambiguous: it is just before the start, or a day after"),
			"swap the two, or give its date");
	bool exists = find_instants(&parts, face, found);

	if (!exists && *parts.zone)
		return op_remedy(op_fail("'%s' is not this machine's time zone", parts.zone),
				 "give an offset such as +01:00, or UTC");
	/* A date with no time of day is accepted even where the clocks skip or repeat midnight. */
	if (!exists && parts.hour != NONE)
		return op_remedy(op_fail("the clocks skipped that time, as daylight saving began"),
				 "give a time before or after the change, or add an offset");
	if (found[0] != found[1] && parts.hour != NONE)
		return op_remedy(
			op_fail("it is ambiguous: it came twice, as daylight saving ended"),
			"write '%s' or '%s'", op_time_text((uint64_t)found[0] * OP_SECOND).text,
			op_time_text((uint64_t)found[1] * OP_SECOND).text);
	*wall_ns = (uint64_t)OP_MAX(found[0], 0) * OP_SECOND + parts.fraction_ns;
	return NULL;
}

static struct op_error *parse_seconds(const char *at, uint64_t *wall_ns)
{
	size_t count = strspn(at, DIGITS);
	uint64_t seconds = strtoull(at, NULL, 10);

	at += count;
	*wall_ns = seconds * OP_SECOND + take_fraction(&at);
	if (count && !*at && seconds < INT64_MAX / OP_SECOND)
		return NULL;
	return op_remedy(op_fail("it is not a number of seconds since 1970"),
			 "write @ and what date +%%s prints");
}

/* "10m", "-10m", "now-10m" or "10 minutes ago". */
static bool parse_ago(const char *text, uint64_t *span_ns)
{
	text += op_starts_with(text, "now") ? strlen("now") : 0;
	text += strspn(text, " ");
	text += *text == '-';
	OP_AUTO_FREE char *length =
		op_memdup(text, strlen(text) - (op_ends_with(text, "ago") ? strlen("ago") : 0));

	return op_parse_duration(length, 0, span_ns);
}

struct op_error *op_parse_time(const char *text, uint64_t now_wall_ns, uint64_t after_wall_ns,
			       uint64_t *wall_ns)
{
	OP_AUTO_FREE char *copy = op_strdup(text);
	char *lower = op_trim(copy);
	uint64_t span_ns = 0;

	if (strlen(lower) > LONGEST_TEXT)
		return op_remedy(op_fail("it is longer than %d bytes", LONGEST_TEXT), FORMS);
	for (char *at = lower; *at; at++)
		*at = (char)tolower((unsigned char)*at);
	for (char *at = lower; (at = strstr(at, ".m")); at++) /* a.m. */
		if (at > lower && strchr("ap", at[-1]) && strchr(". ", at[2]))
			at[0] = 'm', at[1] = ' ';
	tzset();
	if (*lower == '@' || strspn(lower, DIGITS) == 10)
		return parse_seconds(lower + (*lower == '@'), wall_ns);
	if (*lower == '+' && after_wall_ns && op_parse_duration(lower + 1, 0, &span_ns))
		*wall_ns = after_wall_ns + span_ns;
	else if (!strcmp(lower, "now") || parse_ago(lower, &span_ns))
		*wall_ns = now_wall_ns - OP_MIN(span_ns, now_wall_ns);
	else
		return parse_calendar(lower, now_wall_ns, after_wall_ns, wall_ns);
	return NULL;
}
