"""oppush and opreport --from, with real ClickHouse servers, against the local reports added up."""
import collections
import itertools
import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from browser import start_browser
from clickhouse import PASSWORD, SERVER, Server, free_port
from conftest import public_folder
from relay import forward, relay
from runtimes import own
from support import (BUILD, MB, ROOT, STRANGER, Session, disk_use, needs, needs_bpf, needs_quiet, needs_root, refused,
                     run, sanitized, wait_until)
from pages import Page, number

pytestmark = [pytest.mark.skipif(not SERVER, reason="needs the package clickhouse-server"),
              pytest.mark.usefixtures("work", "in_utc")]
START = int(time.time()) // 86400 * 86400 - 86400 - 120  # two minutes before yesterday began
ODD_HOST = "db'); DROP TABLE names; --\t$1\\"
HOSTS = {"web-1": "role=web", "web-2": "role=web", ODD_HOST: "role=it's, a {db}"}
DATABASES = (f"test{i}" for i in itertools.count())


class Fleet(Session):
    """A database of its own, which reports as a session does."""

    def __init__(self, *servers, ttl=30):
        self.servers, self.database = servers, next(DATABASES)
        self.url = self.at(servers[0].url)
        for server in servers:
            run(sanitized("oppush"), f"--to={self.at(server.url)}", "--init", f"--ttl={ttl}",
                *["--cluster=pair"] * (len(servers) > 1))

    def at(self, url):
        return f"{url}/?database={self.database}"

    def tool(self, name, *args, **options):
        return run(sanitized(name), f"--from={self.url}", *args, **options)

    def push(self, session, *args, url=None, **options):
        return session.tool(sanitized("oppush"), f"--to={self.at(url) if url else self.url}", *args, **options)

    def ask(self, sql):
        return self.servers[0].ask(sql.replace("$", f"{self.database}."))


@pytest.fixture(scope="module")
def servers():
    folder = public_folder()
    pair = [Server(folder / name) for name in "ab"]
    try:
        yield [server.configure(pair).start() for server in pair]
    finally:
        for server in pair:
            server.kill()
        shutil.rmtree(folder)


@pytest.fixture(scope="module")
def hosts(tools):
    folder = public_folder()
    sessions = {name: Session(folder / str(i)) for i, name in enumerate(HOSTS)}
    for i, session in enumerate(sessions.values()):
        session.replay(START + 20 * i, 480, cpus=1)
    yield sessions
    shutil.rmtree(folder)


@pytest.fixture(scope="module", params=[1, 2], ids=["one node", "two shards"])
def full(servers, hosts, request):
    fleet = Fleet(*servers[:request.param])
    for (name, session), server in zip(hosts.items(), itertools.cycle(fleet.servers)):
        fleet.push(session, f"--host={name}", f"--label={HOSTS[name]}", "--label= zone = a", url=server.url)
    return fleet


@pytest.fixture
def fleet(servers):
    return Fleet(servers[0])


def added(sessions, report, *args):
    return sum((report(session, *args) for session in sessions), collections.Counter())


@pytest.mark.parametrize("terms", [
    [], [f"--since=@{START + 50}", f"--until=@{START + 445}"], [f"since:@{START + 120}", "opctl", "lib-image:operf"]],
                         ids=range(3))
def test_the_fleet_is_its_hosts_added_up(full, hosts, terms):
    assert full.counts(*terms) == added(hosts.values(), Session.counts, *terms)
    assert full.stacks(*terms) == added(hosts.values(), Session.stacks, *terms)


def test_hosts_and_labels_are_data(full, hosts):
    totals = {name: session.total() for name, session in hosts.items()}
    assert full.counts("--group-by=host", by="host") == {name.replace("\t", "\\x09"): n for name, n in totals.items()}
    for terms in (["host:WEB-[12]"], ["label:role=web", "label:zone=a"], ["label:Role = WEB"]):
        assert full.total(*terms) == totals["web-1"] + totals["web-2"]
    assert full.total(f"host:{ODD_HOST}") == full.total("label:role=it's, a {*") == totals[ODD_HOST]
    assert full.total("label:role=web", f"label:{HOSTS[ODD_HOST]}") == sum(totals.values())
    assert re.search(rf"^ *{totals['web-2']} +[\d.]+ web-2$", full.report("--group-by=host").out, re.M)
    refused(full.report("host:web", status=None), "3 hosts")
    refused(full.report("label:role=cache", status=None), "'role=web' 'zone=a'")
    assert re.search(r" top hosts .*\n.* web-1 \d+%", full.report("--timeline=1m", "--group-by=host").out)
    by_host = collections.Counter()
    for row in full.json("--timeline=1m", "--group-by=host", "host:web-*")["intervals"]:
        by_host.update({host["name"]: round(host["percent"] * row["weight"] / 100) for host in row["hosts"]})
    assert by_host == {name: sum(int(row["weight"]) for row in hosts[name].rows()) for name in ("web-1", "web-2")}
    refused(full.report("event:abacus", status=None), "abacus")


def test_sessions_are_spread_over_the_shards(servers, work):
    fleet, sessions = Fleet(*servers), []
    while not all(int(server.ask(f"SELECT count() FROM {fleet.database}.samples_local")) for server in servers):
        assert len(sessions) < 30  # a session's random ID chooses its shard
        sessions.append(Session(work / str(len(sessions))))
        sessions[-1].replay(START, 20, cpus=1)
        fleet.push(sessions[-1])
    assert fleet.stacks() == added(sessions, Session.stacks)


@needs("go")
def test_every_format_and_a_comparison(full, hosts):
    total = full.total()
    full.report("--format=pprof", "-o", "fleet.pb.gz")
    assert f"of {total} total" in run("go", "tool", "pprof", "-top", "-sample_index=samples", "fleet.pb.gz").out
    full.report("--xml", "-o", "fleet.xml")
    run("xmllint", "--noout", "--schema", ROOT / "doc/opreport.xsd", "fleet.xml")
    for view in (["--tree"], ["--callgraph"], ["--format=callgrind"], ["--format=svg"]):
        assert full.counts().most_common(1)[0][0] in full.report(*view).out
    compared = full.report("-l", "{", "host:web-1", "}", "{", "host:web-2", "}").out
    lines = collections.Counter()  # a fleet adds up an image's functions that have one name
    for row in hosts["web-2"].rows("-l"):
        lines[row["application"], row["image"], row["symbol"]] += int(row["samples"])
    (_, _, name), samples = lines.most_common(1)[0]
    assert re.search(rf"^{samples} .* {re.escape(name)}$", compared, re.M)
    for interval in ("1m", "5m"):
        rows = full.rows(f"--timeline={interval}")
        assert sum(int(row["samples"]) for row in rows) == total and all(float(row["load"]) > 99 for row in rows)
    refused(full.report("--details", status=None), "oparchive")
    refused(full.annotate("--assembly", status=None), "oparchive")


@needs("chromium", "chromedriver")
def test_the_page_by_host(full, hosts):
    full.report("--format=html", "--group-by=host", "-o", "page.html")
    with start_browser() as browser:
        page = Page(browser).show("view=profile&by=cgroup")
        assert number(next(row["Samples"] for row in page.table() if row["Host"] == "web-2")) == hosts["web-2"].total()
        assert "oparchive" in page.show("view=code").text("main") and browser.get_log("browser") == []


def test_each_stack_and_name_is_stored_once(fleet, hosts, session):
    sent = []
    session.replay(START, 480, cpus=1)
    with relay(lambda request: sent.append(request) or forward(fleet.servers[0], request)) as url:
        fleet.push(hosts["web-1"], "--host=first")
        fleet.push(session, "--host=second", url=url)
    tables = {request.sql.split(".")[1].split()[0] for request in sent if "INSERT" in request.sql}
    assert tables == {"samples", "totals", "batches"}
    assert all(request.headers["Content-Encoding"] == "gzip" for request in sent if "INSERT" in request.sql)
    assert fleet.ask("SELECT count() - uniqExact(id) FROM $stacks") == "0"
    assert "Sent 0 windows" in fleet.push(hosts["web-1"], "--host=renamed").out


@needs_root
@needs_quiet
def test_a_real_daemon_followed_by_a_member_of_the_read_group(fleet, session, recorded):
    session.start("--callgraph=64", "--window=1", f"--read-group={STRANGER}", "--frequency=500")
    with subprocess.Popen(["oppush", f"--session-dir={session.path}", f"--to={fleet.url}", "--follow", "--interval=1"],
                          user=STRANGER, group=STRANGER, extra_groups=[]) as pusher:
        try:
            run(recorded.program, "0.5")
            session.ctl("--mark=half way")
            run(recorded.program, "0.5")
            session.ctl("--shutdown")
            wait_until(lambda: "Behind by: 0 windows" in fleet.push(session, "--status").out)
        finally:
            pusher.kill()
    cgroup = session.rows("split")[0]["cgroup"]
    for terms in ([], ["--since=mark:half way"], [f"cgroup:{cgroup}"]):
        assert fleet.stacks("split", *terms) == session.stacks("split", *terms)
    assert fleet.rows("split")[0]["cgroup"] == cgroup and fleet.total(f"host:{os.uname().nodename}") == session.total()


@needs_bpf
def test_script_frames_are_pushed(fleet, session, work):
    session.operf("-g", *own("python3").command(work, "chains", 0.5))
    fleet.push(session)
    assert fleet.stacks() == session.stacks() and any("Shop.order" in stack for stack in fleet.stacks())


@pytest.mark.parametrize("fault", ["a lost reply", "a killed oppush", "a killed server"])
def test_a_fault_at_each_insert_counts_every_window_once(servers, session, fault):
    session.replay(START + 120, 20, cpus=1)
    truth = session.stacks()
    for table in ("stacks", "samples", "totals", "batches"):
        fleet, pushers, faults = Fleet(servers[0]), [], []

        def answer(request):
            reply = forward(servers[0], request)
            if faults or f".{table} FORMAT" not in request.sql:
                return reply
            faults.append(table)
            if fault == "a killed oppush":
                pushers[0].kill()
            if fault == "a killed server":
                servers[0].kill()
                servers[0].start()
            return None

        with relay(answer) as url:
            pushers.append(subprocess.Popen(["oppush", f"--session-dir={session.path}", f"--to={fleet.at(url)}"]))
            assert pushers[0].wait() == (-9 if fault == "a killed oppush" else 0) and faults
        fleet.push(session)
        assert fleet.stacks() == truth and fleet.total() == sum(truth.values())


def test_a_commit_that_arrives_late_and_two_senders_at_once(fleet, session):
    held = []
    session.replay(START + 120, 60, cpus=1)

    def hold_the_commit(request):
        if ".batches FORMAT" not in request.sql:
            return forward(fleet.servers[0], request)
        held.append(request)
        return 400, b""

    with relay(hold_the_commit) as url:
        refused(fleet.push(session, url=url, status=None))
    session.replay(START + 180, 400, cpus=1)
    both = [subprocess.Popen(["oppush", f"--session-dir={session.path}", f"--to={fleet.url}"]) for _ in "ab"]
    assert [pusher.wait() for pusher in both] == [0, 0] and forward(fleet.servers[0], held[0])[0] == 200
    assert fleet.total() == session.total() and fleet.stacks() == session.stacks()


def test_windows_that_are_merged_with_some_that_were_sent(fleet, session, recorded):
    work, push = f"{recorded.program} 1.1", f"oppush --session-dir={session.path} --to={fleet.url}"
    session.operf("-g", "--window=1", "sh", "-c", f"{work}; {push}; {work}; {push}; {work}")
    assert 0 < fleet.total() < session.total()
    session.replay(int(time.time()) + 1, 10)  # so that its binaries are counted
    # Copies of binaries are evicted before any window is merged, so the limit leaves them out.
    copies = sum(map(disk_use, session.path.glob(f"images/*-*-{os.getuid()}")))
    limit = (disk_use(session.path) - copies + 6 * MB) * 8 // 7  # an eighth is kept free
    starts = itertools.count(int(time.time()) + 20, 200)
    wait_until(lambda: session.replay(next(starts), 200, max_size=limit) and "Merged" in session.report("split").err,
               seconds=120)
    assert "removed" not in fleet.push(session).err
    assert fleet.counts() == session.counts() and fleet.stacks("split") == session.stacks("split")
    assert fleet.ask("SELECT sum(length(replaces)) FROM $batches") != "0"


def test_windows_that_are_removed_before_they_are_sent(fleet, session):
    session.replay(START, 100)
    fleet.push(session)
    before = session.total()
    for part in range(2):
        session.replay(START + 3000 + 100 * part, 100)
    for segment in sorted((session.path / "samples/current").iterdir())[:-1]:
        shutil.rmtree(segment)
    assert re.search("Behind by: 1. windows.*\nRemoved before they were sent: 1. windows",
                     fleet.push(session, "--status").out)
    assert "windows before" in fleet.push(session).err and fleet.total() == before + session.total()
    assert re.search("Behind by: 0 windows.*\nRemoved before they were sent: 1. windows",
                     fleet.push(session, "--status").out)


def test_late_commits_of_an_open_slot_count_once(fleet, session, recorded):
    held = []

    def hold_the_commit(request):
        return held.append(request) or (200, b"") if ".batches FORMAT" in request.sql else forward(servers, request)

    servers, work = fleet.servers[0], f"{recorded.program} 0.2; sleep 1.2"  # a window closes each second
    with relay(lambda request: (400, b"") if "SELECT count() FROM" in request.sql else hold_the_commit(request)) as url:
        push = f"oppush --session-dir={session.path} --to={fleet.at(url)}"
        session.operf("--window=1", "sh", "-c", f"{work}; {push}; {work}; {push}; {work}")
    forward(servers, held[0])
    fleet.push(session)
    forward(servers, held[-1])
    assert len(held) == 2 and fleet.total() == session.total()


def test_damage_holds_nothing_up_and_is_told(fleet, session):
    for part in range(4):
        session.replay(START + 20 * part, 20, cpus=1)
    segments = sorted((session.path / "samples/current").iterdir())
    (segments[1] / "tables").write_bytes(b"")
    next(segments[2].glob("*opctl*")).unlink()
    assert "damaged" in fleet.push(session).err and fleet.total() == session.total(status=None) < 3 * 980
    assert f"{3 * 980 - fleet.total()} of {3 * 980} cpu-clock samples" in fleet.report().err
    assert "sent: 0 windows" not in fleet.push(session, "--status").out


@needs_root
def test_waits_and_the_order_of_events(fleet, session, waits):
    session.operf("--event=off-cpu,page-faults:1,cpu-clock", waits, "nap")
    fleet.push(session)
    assert fleet.counts("event:off-cpu") == session.counts("event:off-cpu") and fleet.stacks() == session.stacks()


@needs_root
def test_a_timer_is_one_event_whatever_it_stands_in_for(fleet, work):
    sessions = {name: Session(work / name) for name in ("plain", "timer", "faults")}
    for (name, session), flags in zip(sessions.items(), ([], ["--event=cpu-clock"], ["--event=page-faults:1"])):
        session.operf(*flags, BUILD / "examples/fft", "0.2")
        fleet.push(session, f"--host={name}")
    if "stands in" not in sessions["plain"].report().out:
        pytest.skip("this machine has a cycle counter, so nothing stands in")
    assert sum(fleet.stacks().values()) == sessions["plain"].total() + sessions["timer"].total()
    assert "butterflies" in fleet.report("-l", "{", "host:plain", "}", "{", "host:timer", "}").out


@needs_root
@pytest.mark.parametrize("two,one", [("cycles,cpu-clock", "cpu-clock:700000"), ("cpu-clock,cycles", "cycles"),
                                     ("cpu-clock:900000,cpu-clock:700000", "cycles")])
def test_two_timers_of_one_host_count_apart(fleet, work, has_cycles, two, one):
    if has_cycles:
        pytest.skip("this machine has a cycle counter, so nothing stands in")
    both, timer = Session(work / "both"), Session(work / "timer")
    for session, events in ((both, two), (timer, one)):
        session.operf(f"--event={events}", BUILD / "examples/fft", "0.2")
        fleet.push(session)
    assert sum(fleet.stacks().values()) == sum(both.stacks().values()) + timer.total()
    assert "cpu-clock stands in" in fleet.report().out
    assert fleet.total("event:cycles") == sum(session.total("event:cycles", status=None) for session in (both, timer))


@needs_root
def test_cpu_time_is_added_up_wherever_a_host_lists_it(fleet, work):
    plain, waiting = Session(work / "plain"), Session(work / "waiting")
    for session, flags in ((plain, []), (waiting, ["--event=off-cpu,cycles"])):
        session.operf(*flags, BUILD / "examples/fft", "0.2")
        fleet.push(session)
    assert sum(int(row["samples"]) for row in fleet.rows("--timeline")) == plain.total() + waiting.total("event:cycles")
    for report in (fleet, waiting):
        assert "this shows one event" in report.report("--timeline").err
    assert "one event" not in waiting.report("--timeline", "event:cycles").err


def test_a_short_gap_is_shown(fleet, session):
    for start in (START, START + 12):
        session.replay(start - 5, 10, cpus=1)
    fleet.push(session)
    assert fleet.json()["span"]["gaps"] == session.json()["span"]["gaps"] != []


def test_only_a_recorded_profile_is_sent(fleet, session, work):
    session.replay(START, 20, cpus=1)
    session.tool("oparchive", "-o", "packed")
    (work / "empty").mkdir()
    run("tar", "-xf", ROOT / "tests/sessions/format-1-waits.tar.gz")
    for name, phrase in (("packed", "archive"), ("packed/var/lib/opscope", "archive"), ("empty", "nothing has been")):
        for words in ([], ["--status"]):
            refused(fleet.push(Session(work / name), *words, status=1), phrase)
    refused(Fleet(*fleet.servers, ttl=10000).push(Session(work / "trace"), status=1), "holds a trace")
    refused(fleet.report(status=1), "it is empty")


def test_clocks_that_are_far_out(fleet, session, work):
    session.replay(START - 40 * 86400, 20, cpus=1)
    assert "of the last 30 days" in fleet.push(session).err
    session.replay(START + 5 * 86400, 20, cpus=1)
    assert "this history until" in fleet.push(session).out
    assert "clock is ahead" in fleet.report("--since=5m").err
    assert "of the fleet" not in fleet.report().out


def test_the_time_to_live(servers, session):
    fleet = Fleet(servers[0])
    for days in (50, 10, 0):
        session.replay(START - days * 86400, 20, cpus=1)
    fleet.push(session)
    assert fleet.total() == 2 * 49 * 20
    run("oppush", f"--to={fleet.url}", "--init", "--ttl=5d")
    run("oppush", f"--to={fleet.url}", "--expire")
    assert "Sent 0" in fleet.push(session).out
    assert fleet.total() == int(fleet.ask("SELECT sum(samples) FROM $samples")) == 49 * 20


def test_an_error_after_status_200_is_noticed(full):
    def answer(request):
        status, body = forward(full.servers[0], request)
        return status, body + b"Code: 241. DB::Exception: Memory limit exceeded\n" * ("sum(samples)" in request.sql)

    with relay(answer) as url:
        done = run("opreport", f"--from={full.at(url)}", status=None)
    refused(done, "Memory limit exceeded")
    assert not done.out


def test_logins_and_their_secrets(fleet, hosts):
    fleet.push(hosts["web-1"])
    Path("login").write_text(f"\ufeff# for reports\r\nUser = reader\r\npassword={PASSWORD}\r\n")
    assert fleet.total(env={"OPSCOPE_CREDENTIALS": "login"}) == hosts["web-1"].total()
    refused(fleet.push(hosts["web-2"], "--credentials=login", status=None), "the right to")
    Path("wrong").write_text("hunter2\n")
    with relay(lambda request: (500, b"you said hunter2")) as echo:
        for done in (fleet.report(env={"OPSCOPE_USER": "reader", "OPSCOPE_PASSWORD": "hunter2"}, status=None),
                     fleet.report(env={"OPSCOPE_CREDENTIALS": "wrong"}, status=None),
                     run("opreport", f"--from={echo}", env={"OPSCOPE_PASSWORD": "hunter2"}, status=None),
                     run("opreport", f"--from={fleet.url.replace('//', '//reader:hunter2@')}", status=None)):
            refused(done)
            assert "hunter2" not in done.err


@needs("openssl")
def test_tls_is_verified(fleet, hosts):
    run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-subj",
        "/CN=test",
        "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", "both.pem", "-out", "both.pem")
    with relay(lambda request: forward(fleet.servers[0], request), "both.pem") as url:
        refused(fleet.push(hosts["web-1"], url=url, status=None), "certificate")
        refused(fleet.push(hosts["web-1"], "--ca-file=both.pem", url=url.replace("127.0.0.1", "localhost"),
                           status=None), "certificate")
        fleet.push(hosts["web-1"], "--ca-file=both.pem", url=url)
    assert fleet.total() == hosts["web-1"].total()


def test_a_wrong_server(fleet, hosts):
    server = fleet.servers[0]
    refused(run("opreport", f"--from={server.url}/?database=other", status=None), "oppush --init")
    refused(run("opreport", f"--from=http://127.0.0.1:{free_port()}", status=None), "8123")
    refused(run("opreport", f"--from=http://127.0.0.1:{server.tcp}", status=None))
    refused(fleet.report(status=None), "run oppush")
    with relay(lambda request: (200, b"")) as url:
        refused(run("oppush", f"--to={url}", "--init", status=None), "ClickHouse")
    refused(run("oppush", f"--to={server.url}/?database=other", "--init", "--cluster=none", status=None),
            "remote_servers")
    fleet.ask("INSERT INTO $meta VALUES (3, 0, 30, 0, 0)")
    for done in (fleet.report(status=None), fleet.push(hosts["web-1"], status=None),
                 fleet.push(hosts["web-1"], "--init", status=None)):
        refused(done, "newer opscope")


@pytest.mark.parametrize("words", [
    ["--to=localhost:8123"], ["--to=file:///dev/null"], ["--label=role"], ["--label=a b=c"],
    ["--label=a=1", "--label=a=2"],
    ["--label=host=a"], ["--ca-file=missing"], ["--ttl=3"], ["--status", "--follow"], ["--session-dir=nowhere"],
    ["--protocol=smoke"]], ids=" ".join)
def test_bad_requests(fleet, words):
    refused(run(sanitized("oppush"), f"--to={fleet.url}", *words, status=None))


def test_the_manuals_queries(fleet, hosts):
    fleet.push(hosts["web-1"])
    text = re.search(r"```sql\n(.*?);\n```", (ROOT / "doc/fleet.md").read_text(), re.S)[1]
    _, costliest, latest = (fleet.ask(sql.replace("opscope.", "$")) for sql in text.split(";\n"))
    sums = collections.Counter()
    for row in hosts["web-1"].rows("-l", f"--since=@{START + 120}"):
        sums[row["symbol"], row["image"]] += int(row["samples"])
    name, total, count = costliest.splitlines()[0].split("\t")
    assert (name, int(total)) == (sums.most_common(1)[0][0][0], max(sums.values())) and count == "1"
    assert latest.startswith("busy\t")
