/* The names of programs, jobs, units and containers. */
#include "tests/unit/support.h"

#include "libdb/format/process.h"
#include "libmetrics/process/program.h"
#include "libutil/text.h"

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

/* The arguments have a bar between them. The kernel's name is that of the first, unless given. */
static struct op_program program_of(const char *comm, const char *line)
{
	OP_AUTO_FREE char *arguments = op_strdup(line);

	for (char *at = arguments; (at = strchr(at, '|'));)
		*at++ = '\0';
	OP_AUTO_FREE char *cut = op_format("%.15s", comm ? comm : op_base_name(arguments));

	return op_program_of(cut, op_cursor_over(arguments, strlen(line) + 1), "blog");
}

static void a_name_has_the_script_and_no_other_argument(void **state)
{
	static const char *const cases[][3] = {
		{ "redis-server", "/usr/bin/redis-server 127.0.0.1:6379", "redis-server" },
		{ "postgres", "postgres: shop shop [local] SELECT", "postgres" },
		{ "nginx", "nginx: worker process", "nginx" },
		{ NULL, "/usr/lib/systemd/systemd-journald", "systemd-journald" },
		{ "bash", "-bash", "bash" },
		{ "backup.sh", "/bin/sh|-eu|/opt/backup.sh|secret", "sh backup.sh" },
		{ NULL, "bash|-o|pipefail|deploy|secret", "bash deploy" },
		{ NULL, "sh|-c|curl -u secret", "sh" },
		{ NULL, "bash|-s|secret", "bash" },
		{ NULL, "python3.11|-u|-X|dev|/srv/shop/manage.py|secret",
		  "python3.11 shop/manage.py" },
		{ NULL, "python3|-Im|http.server|secret", "python3 -m http.server" },
		{ NULL, "python3|app.py", "python3 blog/app.py" },
		{ NULL, "bash|/dev/fd/63|secret", "bash" },
		{ NULL, "php|--|secret", "php" },
		{ NULL, "node|--stack-size|900|--trace-gc|api.js", "node api.js" },
		{ NULL, "a-long-program-name --token=secret -H A: b", "a-long-program-name" },
		{ NULL, "python3|-c|secret", "python3" },
		{ NULL, "python3|-|secret", "python3" },
		{ NULL, "perl|-I|lib|-Mstrict|report.pl", "perl report.pl" },
		{ NULL, "perl|-ne|secret|file", "perl" },
		{ NULL, "ruby|-r|json|worker.rb", "ruby worker.rb" },
		{ NULL, "node|--require|hook.js|--max-old-space-size=9|api.js", "node api.js" },
		{ NULL, "node|--eval=secret", "node" },
		{ NULL, "php|-d|secret=1|cron.php", "php cron.php" },
		{ NULL, "java|-Dkey=secret|-Xmx1g|-jar|/opt/shop.jar|secret", "java shop.jar" },
		{ NULL, "java|-cp|a.jar:b.jar|org.shop.Main|secret", "java org.shop.Main" },
	};

	(void)state;
	for (size_t i = 0; i < OP_LEN(cases); i++) {
		OP_AUTO(op_program_deinit)
		struct op_program program = program_of(cases[i][0], cases[i][1]);

		assert_string_equal(program.name, cases[i][2]);
	}
}

/* Each process is the parent of the next. A star marks one that leads a session. */
static void the_job_is_the_nearest_ancestor_that_a_person_would_name(void **state)
{
	static const char *const cases[][2] = {
		{ "systemd > *nginx > nginx", "nginx" },
		{ "sshd > *bash > vim", "vim" },
		{ "sshd > *bash > sudo > make|-j8 > sh|-c|cc x.c > cc > cc1", "make" },
		{ "sshd > *bash > sh|deploy.sh > timeout > xargs > gzip", "deploy.sh" },
		{ "systemd > *sh|outer.sh > python3|inner.py > git", "inner.py" },
		{ "cron > cron > *sh|-c|/opt/backup.sh > sh|/opt/backup.sh > tar",
		  "backup.sh (cron)" },
		{ "crond > *sh|-c|cd /srv && pg_dump shop > gzip", "pg_dump (cron)" },
		{ "cron > *sh|-c|[ -x /a ] && if [ ! -d /b ]; then /sbin/purge; fi > find",
		  "purge (cron)" },
		{ "cron > *sh|-c|command -v sa1 && sa1 1 1 > sadc", "sa1 (cron)" },
		{ "cron > *sh|-c|for i in a b; do gzip $i; done > gzip", "gzip (cron)" },
		{ "sshd > *bash > sh|ci.sh > bash|/dev/stdin > cc", "ci.sh" },
		{ "systemd > *sh|start.sh > *postgres > postgres", "postgres" },
		{ "containerd-shim > *tini > redis-server", "redis-server" },
	};

	(void)state;
	for (size_t i = 0; i < OP_LEN(cases); i++) {
		OP_AUTO(op_lineage_deinit) struct op_lineage lineage = { 0 };
		OP_AUTO_LIST struct op_list chain = { 0 };
		OP_AUTO_FREE char *job = NULL;

		op_list_split(&chain, cases[i][0], '>');
		OP_EACH (line, chain) {
			bool leads = **line == '*';
			OP_AUTO(op_program_deinit)
			struct op_program program = program_of(NULL, *line + leads);
			struct op_lineage below = op_lineage_below(&program, &lineage, leads);

			free(job);
			job = op_job_of(&program, &lineage, leads);
			op_lineage_deinit(&lineage);
			lineage = below;
		}
		assert_string_equal(job, cases[i][1]);
	}
}

static void any_arguments_give_a_bounded_name(void **state)
{
	static const char *const words[] = { "sh", "python3", "java", "node",	  "-c", "-m",
					     "-",  "--",      "-e",   "/",	  "",	"@x",
					     "cd", "&&",      "'",    "a/main.py" };
	uint64_t seed = 3;

	(void)state;
	for (int round = 0; round < 50000; round++) {
		OP_AUTO_FREE struct op_buffer line = { 0 };

		for (uint64_t left = 1 + random_below(&seed, 6); left; left--)
			op_put_cstring(&line, words[random_below(&seed, OP_LEN(words))]);
		OP_AUTO_FREE struct op_buffer bytes = mutated(&seed, op_buffer_cursor(&line));
		struct op_cursor in = op_buffer_cursor(round % 2 ? &bytes : &line);
		OP_AUTO(op_program_deinit)
		struct op_program program = op_program_of("comm", in, "");
		OP_AUTO_FREE char *shown = op_command_line_of(in);

		assert_in_range(strlen(program.name), 1, in.left + strlen("comm -m "));
		assert_true(strlen(shown) <= in.left);
	}
}

static void a_cgroup_tells_its_unit_and_container(void **state)
{
	static const char *const cases[][3] = {
		{ "/", NULL, NULL },
		{ "/system.slice/nginx.service", "nginx.service", NULL },
		{ "/user.slice/user-1.slice/user@1.service/app.slice/x.service/sub", "x.service",
		  NULL },
		{ "/docker/" ID, NULL, ID },
		{ "/system.slice/docker-" ID ".scope", "docker-" ID ".scope", ID },
		{ "/kubepods/burstable/pod12ab/" ID, NULL, ID },
		{ "/machine.slice/libpod-conmon-" ID ".scope", "libpod-conmon-" ID ".scope", NULL },
		{ "/lxc.payload.mail/system.slice/exim.service", "exim.service", "mail" },
		{ "/machine.slice/systemd-nspawn@build.service/payload",
		  "systemd-nspawn@build.service", "build" },
	};

	(void)state;
	for (size_t i = 0; i < OP_LEN(cases); i++) {
		OP_AUTO_FREE char *unit = op_cgroup_unit(cases[i][0]);
		OP_AUTO_FREE char *container = op_cgroup_container(cases[i][0]);

		if (!op_same_text(unit, cases[i][1]) || !op_same_text(container, cases[i][2]))
			fail_msg("%s", cases[i][0]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_name_has_the_script_and_no_other_argument),
		cmocka_unit_test(the_job_is_the_nearest_ancestor_that_a_person_would_name),
		cmocka_unit_test(any_arguments_give_a_bounded_name),
		cmocka_unit_test(a_cgroup_tells_its_unit_and_container),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
