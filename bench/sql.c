/* Runs the SQL on its standard input in a database in memory, and prints the rows. */
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>

static int print_row(void *unused, int count, char **values, char **names)
{
	(void)unused, (void)names;
	for (int i = 0; i < count; i++)
		printf("%s%c", values[i] ? values[i] : "", i + 1 < count ? '|' : '\n');
	return 0;
}

int main(void)
{
	char *line = NULL;
	size_t size = 0;
	sqlite3 *database;
	int code = sqlite3_open(":memory:", &database);

	while (!code && getline(&line, &size, stdin) > 0)
		code = sqlite3_exec(database, line, print_row, NULL, NULL);
	if (code)
		fprintf(stderr, "%s\n", sqlite3_errmsg(database));
	free(line);
	sqlite3_close(database);
	return code;
}
