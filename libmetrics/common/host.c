#include "libmetrics/common/host.h"

#include "libutil/file.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>

#define MOST_FILE_BYTES (16 * OP_MIB)
#define MOST_OF_A_TYPE 8 /* Any further happenings of a type in one window are only counted. */

void op_host_deinit(struct op_host *host)
{
	op_errands_deinit(&host->errands);
	free(host->text.at);
	op_list_deinit(&host->absences);
	OP_EACH (happening, host->happenings)
		free(happening->text);
	free(host->happenings.at);
	*host = (struct op_host){ .root = host->root };
}

char *op_host_read(struct op_host *host, const char *path_format, ...)
{
	char path[PATH_MAX];
	size_t length = (size_t)snprintf(path, sizeof path, "%s", host->root);
	va_list args;

	va_start(args, path_format);
	vsnprintf(path + length, sizeof path - length, path_format, args);
	va_end(args);
	OP_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return NULL;
	struct op_error *err = op_read_fd(fd, MOST_FILE_BYTES, &host->text);

	if (!err)
		return op_buffer_text(&host->text);
	errno = err->errnum;
	op_error_free(err);
	return NULL;
}

void op_host_lacks(struct op_host *host, const char *format, ...)
{
	OP_AUTO_FREE struct op_buffer text = { 0 };
	va_list args;

	va_start(args, format);
	op_put_arguments(&text, format, args);
	va_end(args);
	if (!op_list_has(&host->absences, op_buffer_text(&text)))
		op_list_add(&host->absences, op_buffer_text(&text));
}

void op_host_notice(struct op_host *host, enum op_happening type, uint64_t wall_ns, char *text)
{
	static const char *const plurals[OP_HAPPENINGS] = { "boots", "OOM kills", "crashes",
							    "restarts of units", "new builds" };
	size_t alike = 0;

	OP_EACH (known, host->happenings) {
		if (known->type != type ||
		    (alike++ < MOST_OF_A_TYPE && strcmp(known->text, text) != 0))
			continue;
		known->count++;
		free(text);
		return;
	}
	if (alike == MOST_OF_A_TYPE) {
		free(text);
		text = op_format("further %s", plurals[type]);
	}
	OP_PUSH(host->happenings, { type, text, wall_ns, 1 });
}

void op_host_store(struct op_host *host, struct op_sweep *sweep)
{
	OP_EACH (absence, host->absences)
		op_sweep_subject(sweep, OP_OF_ABSENCE, 0, *absence);
	op_list_deinit(&host->absences);
	OP_EACH (happening, host->happenings) {
		struct op_subject *subject =
			op_sweep_subject(sweep, OP_OF_HAPPENING, happening->type, happening->text);

		op_metrics_set(&sweep->metrics, subject, OP_HAPPENING_TIME,
			       happening->wall_ns / OP_MS);
		op_metrics_set(&sweep->metrics, subject, OP_HAPPENING_COUNT, happening->count);
		free(happening->text);
	}
	host->happenings.len = 0;
}

const char *op_find_line(const char *text, const char *key)
{
	size_t length = strlen(key);

	for (const char *at = text; at && (at = strstr(at, key)); at += length)
		if ((at == text || at[-1] == '\n') && (at[length] == ' ' || at[length] == ':'))
			return at + length + 1;
	return NULL;
}

size_t op_take_numbers(const char *text, uint64_t *numbers, size_t count)
{
	size_t taken = 0;

	for (char *end; text && taken < count; text = end) {
		text += strspn(text, " \t");
		if (!isdigit((unsigned char)text[*text == '-']))
			break;
		numbers[taken++] = strtoull(text, &end, 10);
	}
	return taken;
}

bool op_find_number(const char *text, const char *key, uint64_t *number)
{
	return op_take_numbers(op_find_line(text, key), number, 1);
}

bool op_find_pressure(const char *text, const char *key, uint64_t *total_ms)
{
	const char *line = op_find_line(text, key), *total = line ? strstr(line, "total=") : NULL;

	if (!total || !op_take_numbers(total + strlen("total="), total_ms, 1))
		return false;
	*total_ms /= 1000;
	return true;
}
