"""Who ran: each process's figures against getrusage and pidstat, and its name, job, unit and container."""
import collections
import contextlib
import datetime
import json
import os
import shutil
import signal
import sys
import time
from pathlib import Path

import pytest
from pytest import approx

from support import (MB, STRANGER, build, disk_use, measured, needs, needs_quiet, needs_root, needs_task_feed, refused,
                     run, running, share, wait_until, write_script)

pytestmark = needs_root
CONTAINER = "5eed" * 16


def seconds_of(text):
    return datetime.datetime.fromisoformat(text).timestamp()


def by_group(session, key, *terms):
    counts = collections.Counter()
    for row in session.rows(f"--group-by={key}", *terms):
        counts[row["systemd_unit" if key == "unit" else key]] += int(row["samples"])
    return counts


@needs_task_feed
def test_a_process_has_what_getrusage_says(watched, usage):
    began = time.time()
    done = measured(usage, *"hold 100 cpu 0.7 peak 200 threads 1 write 40 read 40 naps 2000 exit 3".split())
    ended = time.time()
    time.sleep(0.1)
    row = watched.process(done.pid)
    assert row["cpu_seconds"] == approx(done.cpu_seconds, rel=0.02)
    assert row["peak_rss_bytes"] == approx(302 * MB, rel=0.02)  # getrusage's peak may be that of this process.
    assert row["written_bytes"] == approx(done.used.ru_oublock * 512, rel=0.02)
    assert row["read_bytes"] == approx(done.used.ru_inblock * 512, rel=0.02)
    assert row["faults"] == approx(done.used.ru_minflt + done.used.ru_majflt, rel=0.02)
    assert row["voluntary_switches"] == approx(done.used.ru_nvcsw, rel=0.02)
    assert (row["name"], row["user"], row["parent_pid"], row["exit_status"], row["signal"], row["rss_bytes"]) == \
        ("usage", "root", os.getpid(), 3, None, 0)
    assert row["command"].startswith(f"{usage} hold 100 ")
    assert began - 1 <= seconds_of(row["start"]) <= seconds_of(row["end"]) <= ended + 1


@needs("pidstat")
@pytest.mark.parametrize("bpf", ["on", "off"])
def test_a_running_process_has_what_pidstat_says(session, usage, bpf):
    session.start("--watch=metrics", "--window=1", env={"OPSCOPE_BPF": bpf})
    with running(usage, *"hold 80 cpu 1 write 30 sleep 60".split()) as process:
        wait_until(lambda: Path("data").exists() and Path(f"/proc/{process.pid}/wchan").read_text().count("sleep"))
        row = session.process(process.pid)
        titles, figures = run("pidstat", "-hrv", "-p", str(process.pid), env={"LC_ALL": "C"}).out.splitlines()[-2:]
        ticks = Path(f"/proc/{process.pid}/stat").read_text().split()[13:15]
    peer = dict(zip(titles.split()[1:], figures.split()))
    assert row["rss_bytes"] == approx(int(peer["RSS"]) * 1024, rel=0.02) and row["threads"] == int(peer["threads"])
    assert row["cpu_seconds"] == approx(sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"), rel=0.05)
    assert row["end"] is None and row["exit_status"] is None


def test_waiting_for_a_cpu_is_run_delay(watched, usage):
    cpu = str(min(os.sched_getaffinity(0)))
    with running("taskset", "-c", cpu, usage, "cpu", "60"), \
            running("taskset", "-c", cpu, usage, "cpu", "1", "sleep", "60") as process:
        wait_until(lambda: "sleep" in Path(f"/proc/{process.pid}/wchan").read_text())
        rows = watched.stat_rows(f"process:{process.pid}")
        delay = int(Path(f"/proc/{process.pid}/schedstat").read_text().split()[1]) / 1e9
    assert sum(row["run_delay_seconds"] for row in rows) == approx(delay, rel=0.05) and delay > 0.5


@needs_task_feed
def test_a_process_that_lives_a_millisecond_is_stored(watched, usage):
    brief, killed = measured(usage, "exit", "7"), measured(usage, "raise", str(int(signal.SIGTERM)), user=STRANGER)
    row = watched.process(brief.pid)
    assert (row["command"], row["exit_status"]) == (f"{usage} exit 7", 7) and 0 < row["cpu_seconds"] < 0.05
    row = watched.process(killed.pid)
    assert (row["signal"], row["exit_status"], row["uid"], row["user"]) == (15, None, STRANGER, str(STRANGER))


@needs_quiet
@pytest.mark.parametrize("bpf", [pytest.param("on", marks=needs_task_feed), "off"])
def test_a_fork_storm_adds_up_and_is_charged_to_its_script(session, usage, bpf):
    Path("child").symlink_to(usage)
    script = write_script("storm.sh", f"{usage} forks 1500 & {usage} forks 1500; wait; sleep 1.5")
    session.start("--watch=metrics", "--window=1", env={"OPSCOPE_BPF": bpf})
    done = measured(script)
    session.ctl("--stop")
    job, = session.stat_rows("--by=job", "job:storm.sh")
    assert job["cpu_seconds"] == approx(done.cpu_seconds, rel=0.05)
    machine = session.stat_rows()
    everyone = sum(row["cpu_seconds"] for row in session.stat_rows("--by=user"))
    # The kernel charges interrupts, and time that the hypervisor stole, to a process or not, as it is configured.
    unsure = sum((row["interrupt_percent"] + row["steal_percent"]) / 100 * row["cpus"] * row["seconds"]
                 for row in machine if row["steal_percent"] is not None)
    assert everyone == approx(sum(row["cpu_seconds"] for row in machine), abs=0.05 * everyone + unsure)
    assert sum(row["forks"] for row in machine) >= 3000
    rows = session.stat_rows("job:storm.sh")
    assert len(rows) < 100
    if bpf == "on":
        assert sum(row["exits"] for row in rows if row["name"] == "child") == 3000
        assert by_group(session, "job")["storm.sh"] >= 0.98 * session.total("usage")
        assert share(by_group(session, "command", "job:storm.sh"), "child") > 70
    else:
        assert "[exited children]" in [row["name"] for row in rows]
        assert "not measured: how processes ended" in " ".join(session.stats("--by=job")["notes"])


@needs_task_feed
def test_thousands_of_short_processes_cost_little_disk(session, usage):
    Path("child").symlink_to(usage)
    session.start("--watch=metrics", "--frequency=1")
    session.ctl("--dump")
    before = disk_use(session.path / "samples")
    run(usage, "forks", "3000")
    session.ctl("--dump")
    assert disk_use(session.path / "samples") - before < 40_000
    assert session.stat_rows("--by=command", "command:child")[0]["exits"] == 3000


def test_programs_are_named_as_a_person_would(watched, usage, work):
    shutil.copy(usage, "store-check-dump")
    Path("store-server").symlink_to("store-check-dump")
    Path("shop").mkdir()
    Path("blog").mkdir()
    spin = "import time\nwhile time.process_time() < 0.3: pass\ntime.sleep(60)"
    for path in ("shop/app.py", "blog/app.py", "billing.py", "mailer.py"):
        Path(path).write_text(spin)
    python = Path(sys.executable).name
    commands = {"store-server": ["./store-server", "cpu", "0.3", "sleep", "60"],
                f"{python} shop/app.py": [sys.executable, "-B", "-W", "ignore", work / "shop/app.py", "--port=1"],
                f"{python} blog/app.py": ["env", "-C", "blog", sys.executable, "app.py"],
                f"{python} billing.py": [sys.executable, "billing.py"],
                f"{python} -m mailer": [sys.executable, "-Bm", "mailer"]}
    with contextlib.ExitStack() as stack:
        pids = {name: stack.enter_context(running(*command)).pid for name, command in commands.items()}
        wait_until(lambda: all("sleep" in Path(f"/proc/{pid}/wchan").read_text() for pid in pids.values()))
        for name, pid in pids.items():
            assert watched.process(pid)["name"] == name
            assert by_group(watched, "process", f"tgid:{pid}").keys() == {f"{name}[{pid}]"}
            assert watched.total(f"command:{name}") == watched.total(f"process:{pid}") > 100
    watched.expect_hot("steady", "command:./store-server")
    assert watched.total("command:shop/app.py") == watched.total(f"command:{work}/shop/app.py") > 100


@needs_task_feed
def test_the_job_is_the_nearest_ancestor_that_a_person_would_name(watched, usage):
    shutil.copy("/bin/sh", "cron")
    write_script("inner.sh", f"timeout 60 {usage} cpu 0.2")
    Path("Makefile").write_text(f"all: ; @true && {usage} cpu 0.21\n")
    run(write_script("outer.sh", f"./inner.sh; make; {usage} cpu 0.22; true"))
    run("cron", "-c", f"/bin/sh -c 'cd / && {usage} cpu 0.23; true'; true", executable="./cron")
    jobs = {row["command"].split()[-1]: row["job"] for row in watched.stat_rows("command:usage")}
    assert jobs == {"0.2": "inner.sh", "0.21": "make", "0.22": "outer.sh", "0.23": "usage (cron)"}
    assert by_group(watched, "job", "command:usage").keys() == set(jobs.values())


@contextlib.contextmanager
def cgroup(*parts):
    """Gives a command that runs its arguments in a new cgroup of version 2."""
    tops = [line.split()[1] for line in Path("/proc/mounts").read_text().splitlines() if " cgroup2 " in line]
    if not tops or not os.access(tops[0], os.W_OK):
        pytest.skip("needs a writable cgroup2 hierarchy")
    folder = Path(tops[0], f"opscope-test-{os.getpid()}.slice", *parts)
    folder.mkdir(parents=True)
    try:
        yield "sh", "-c", f'echo $$ >{folder}/cgroup.procs && exec "$@"', "sh"
    finally:
        for path in [folder, *folder.parents][:len(parts) + 1]:
            with contextlib.suppress(OSError):
                path.rmdir()


@needs_task_feed
def test_units_users_and_containers(machine, usage):
    session = machine.session("session")
    config = machine.path(f"/var/lib/docker/containers/{CONTAINER}/config.v2.json")
    config.parent.mkdir(parents=True)
    config.write_text(json.dumps({"Name": "/shop-db"}))
    session.start("--watch=metrics", "--window=1")
    with cgroup("web.service") as in_unit, cgroup(f"docker-{CONTAINER}.scope") as in_named, \
            cgroup(f"crio-{'ab' * 32}.scope") as in_unnamed:
        web = measured(*in_unit, "setpriv", f"--reuid={STRANGER}", usage, "cpu", "0.6")
        run(*in_named, usage, "cpu", "0.4")
        run(*in_unnamed, usage, "cpu", "0.2")
        own, = session.stat_rows("--by=cgroup", "unit:web")
    assert own["cpu_seconds"] == approx(web.cpu_seconds, rel=0.05)
    assert session.stat_rows("--by=unit", "unit:web")[0]["cpu_seconds"] == approx(web.cpu_seconds, rel=0.05)
    seconds = {row["container"]: row["cpu_seconds"] for row in session.stat_rows("--by=container", "command:usage")}
    assert seconds == approx({"[none]": 0.6, "shop-db": 0.4, "abababababab": 0.2}, abs=0.03)
    assert by_group(session, "container", "command:usage").keys() == seconds.keys()
    assert by_group(session, "unit", f"user:{STRANGER}", "usage").keys() == {"web.service"}
    assert by_group(session, "user", "unit:web.service", "usage").keys() == {str(STRANGER)}
    assert session.total("container:shop-db") == session.total(f"container:{CONTAINER[:12]}") > 200


def happenings(session, phrase):
    return [one for one in session.stats()["happenings"] if phrase in one["text"]]


@needs_task_feed
def test_crashes_and_restarts_are_on_the_timeline(watched, usage):
    with cgroup("flaky.service") as in_unit:
        crashed = measured(*in_unit, usage, "raise", str(int(signal.SIGSEGV)))
        run(*in_unit, usage, "cpu", "0.1")
        watched.ctl("--dump")
    crash, restart = happenings(watched, "flaky.service")
    assert (crash["type"], restart["type"], restart["text"]) == ("crash", "restart", "flaky.service restarted")
    assert crash["text"] == f"usage (PID {crashed.pid}, in flaky.service) crashed with SIGSEGV"
    assert crash["text"] in watched.report("--timeline").out and crash["text"] in watched.tool("opstat").out


def test_a_new_build_is_noticed_and_the_same_one_is_not(watched, work):
    for flags in (["-O2"], ["-O2"], ["-O1"]):
        assert not happenings(watched, str(work))
        with running(build(work / "server", "usage.c", *flags), "sleep", "60"):
            watched.ctl("--dump")
    happened, = happenings(watched, str(work))
    assert happened["type"] == "new-build" and happened["text"].endswith(f"runs a new build of {work}/server")


def test_terms_about_processes_need_metrics(recorded):
    for words in (["--group-by=job"], ["user:root"]):
        refused(recorded.report(*words, status=None), "--watch=metrics")
    refused(recorded.tool("opstat", status=None), "--watch=metrics")
