/* Parses durations, and formats durations and times, for when.h. */
#include "libutil/when.h"

#include "libutil/text.h"

#include <ctype.h>
#include <stdio.h>
#include <strings.h>

#define LONGEST_NS (200ULL * 365 * OP_DAY)

static uint64_t take_unit(const char **at)
{
	static const struct {
		const char *names;
		uint64_t span_ns;
	} units[] = {
		{ " us usec microsecond microseconds ", OP_MS / 1000 },
		{ " ms msec millisecond milliseconds ", OP_MS },
		{ " s sec secs second seconds ", OP_SECOND },
		{ " m min mins minute minutes ", OP_MINUTE },
		{ " h hr hrs hour hours ", OP_HOUR },
		{ " d day days ", OP_DAY },
		{ " w wk week weeks ", 7 * OP_DAY },
		{ " mo month months ", 30 * OP_DAY },
		{ " y yr year years ", 365 * OP_DAY },
	};
	int length = 0;

	while (isalpha((unsigned char)(*at)[length]))
		length++;
	OP_AUTO_FREE char *word = op_format(" %.*s ", length, *at);

	*at += length;
	for (size_t i = 0; i < OP_LEN(units); i++)
		if (strcasestr(units[i].names, word))
			return units[i].span_ns;
	return 0;
}

/* Takes an amount such as "2", "1.5", "1,5" or "an". Returns -1 if there is none. */
static double take_amount(const char **at)
{
	double amount = 0, scale = 1;

	if (!strncasecmp(*at, "a ", 2) || !strncasecmp(*at, "an ", 3)) {
		*at = strchr(*at, ' ');
		return 1;
	}
	if (!isdigit((unsigned char)(*at)[**at == '.']))
		return -1;
	while (isdigit((unsigned char)**at))
		amount = 10 * amount + (*(*at)++ - '0');
	if ((**at == '.' || **at == ',') && isdigit((unsigned char)(*at)[1]))
		for (++*at; isdigit((unsigned char)**at); ++*at)
			amount += (**at - '0') * (scale /= 10);
	return amount;
}

bool op_parse_duration(const char *text, uint64_t bare_ns, uint64_t *span_ns)
{
	static const char spaces[] = " \t\r\n";
	double total_ns = 0;

	text += strspn(text, spaces);
	do {
		double amount = take_amount(&text);

		text += strspn(text, spaces);
		uint64_t unit_ns = *text ? take_unit(&text) : bare_ns;

		if (amount < 0 || !unit_ns)
			return false;
		total_ns += amount * (double)unit_ns;
		text += strspn(text, spaces);
		bare_ns = 0;
	} while (*text);
	if (total_ns > (double)LONGEST_NS)
		return false;
	*span_ns = (uint64_t)__builtin_llround(total_ns);
	return true;
}

static struct tm local_time(uint64_t wall_ns)
{
	struct tm local = { 0 };

	localtime_r(&(time_t){ (time_t)(wall_ns / OP_SECOND) }, &local);
	return local;
}

int64_t op_zone_offset_ns(uint64_t wall_ns)
{
	return local_time(wall_ns).tm_gmtoff * (int64_t)OP_SECOND;
}

struct op_time_text op_time_text(uint64_t wall_ns)
{
	struct tm local = local_time(wall_ns);
	struct op_time_text out = { "" };

	strftime(out.text, sizeof out.text, "%F %T %z", &local);
	return out;
}

struct op_time_text op_iso_time_text(uint64_t wall_ns)
{
	struct op_time_text plain = op_time_text(wall_ns), out;

	snprintf(out.text, sizeof out.text, "%.10sT%.8s.%03u%.3s:%.2s", plain.text, plain.text + 11,
		 (unsigned)(wall_ns / OP_MS % 1000), plain.text + 20, plain.text + 23);
	return out;
}

struct op_time_text op_duration_text(uint64_t span_ns)
{
	static const struct {
		const char *name;
		uint64_t seconds;
	} units[] = { { "d", 86400 }, { "h", 3600 }, { "min", 60 }, { "s", 1 } };
	uint64_t seconds = (span_ns + OP_SECOND / 2) / OP_SECOND;
	struct op_time_text out;
	size_t i = 0;

	while (i + 2 < OP_LEN(units) && seconds < units[i].seconds)
		i++;
	uint64_t large = seconds / units[i].seconds,
		 small = seconds % units[i].seconds / units[i + 1].seconds;

	if (!large)
		snprintf(out.text, sizeof out.text, "%.2g s",
			 span_ns < 10 * OP_SECOND ? (double)span_ns / OP_SECOND : (double)seconds);
	else
		snprintf(out.text, sizeof out.text, small ? "%u %s %u %s" : "%u %s",
			 (unsigned)large, units[i].name, (unsigned)small, units[i + 1].name);
	return out;
}
