"""opwhy's formats and terms, on one staged incident. "make check-incidents" stages many more."""
import contextlib
import json
import re
import shutil
import time

import pytest

from clickhouse import SERVER
from conftest import public_folder
from stage import Stage, culprit_of
from support import NIGHT, needs, needs_bpf, refused, run, sanitized
from test_fleet import Fleet, servers  # noqa: F401

pytestmark = needs_bpf
NAME = 'shop "1"|<b>'


@pytest.fixture(scope="module")
def staged(tools):
    """One service leaks and two have a contended lock, beside one that is well. Do not change it."""
    stage = Stage(public_folder(), calm=10, ill=10)
    with contextlib.ExitStack() as stage.scene:
        stage.scene.callback(stage.session.ctl, "--shutdown")
        stage.native("website", "well")
        ill = stage.native(NAME, "leak"), stage.native("indexer", "lock"), stage.native("catalog", "reload")
        stage.session.ctl("--preset=service", "--max-cpu=none", "--window=1", "--start")
        stage.sicken(*ill)
    yield stage
    shutil.rmtree(stage.folder)


def why(session, *args, **options):
    return session.tool(sanitized("opwhy"), *args, **options)


def findings(session, *args):
    return json.loads(why(session, "--format=json", "--top=0", *args).out)["findings"]


@pytest.mark.parametrize("has_period", [False, True])
def test_two_incidents_at_once_are_two_findings(staged, has_period):
    found = findings(staged.session, "command:shop*,indexer", *[f"--since=@{staged.span[0]:.0f}"] * has_period)
    assert {(one["kind"], one["culprit"]["process"], one["function"]) for one in found if one["confident"]} >= {
        ("memory", NAME, "cache_result"), ("lock", "indexer", "update_index")}


def test_a_thread_that_sleeps_while_others_wait_for_a_lock_is_a_lead(staged):
    held, contended = (next(one for one in findings(staged.session, name) if one["kind"] == "lock")
                       for name in ("catalog", "indexer"))
    assert held["function"] == "update_index" and "began to wait in reload_index (incident.c:" in held["limit"]
    assert contended["limit"] is None


def test_the_text_has_a_command_that_shows_the_evidence(staged):
    text = next(part for part in why(staged.session, "shop*").out.split("\n\n") if " grew from " in part)
    assert re.search(r"Where +main > handle_request > cache_result.*\(incident.c:\d+\)", text)
    assert "cache_result" in run("sh", "-c", re.search(r"See +(.*)", text)[1]).out


def test_a_service_that_was_well_is_not_blamed(staged):
    assert not [finding for finding in findings(staged.session, "website") if culprit_of(finding) == "website"]


def test_the_check_has_one_line_and_a_status(staged, work):
    line = why(staged.session, "--check", "shop*", status=1).out
    assert re.fullmatch(r"OPWHY WARNING - [^|\n]* \| findings=\d;;;0\n", line)
    for wrong in "--session-dir=nowhere", "--since=soon", "--colour":
        assert re.fullmatch(r"OPWHY UNKNOWN - .*\n", run("opwhy", wrong, "--check", status=3).out)


@needs("promtool")
def test_prometheus_accepts_the_metrics(staged):
    metrics = why(staged.session, "--format=prometheus", "shop*").out
    run("promtool", "check", "metrics", input=metrics.encode())
    assert "\nopwhy_state 1\n" in metrics and 'culprit="shop \\"1\\"|<b>"' in metrics


@needs("chromium", "chromedriver")
def test_the_page_links_a_finding_to_its_flame_graph_process_and_source(staged, page, work):
    why(staged.session, "--format=html", "-o", "page.html", "shop*")
    page.show()
    assert f"{NAME} grew from" in page.text("#findings")
    page.click("Flame graph")
    assert re.search(r"\d MB", page.text("#selected")) and NAME in page.text("#without-cgroup")
    page.click("Process")
    assert NAME in page.text("main") and "indexer" not in page.text("main")
    page.click("Source")
    assert page.text("#function") == "cache_result" and "memset(kept" in page.text("main")


def test_an_archive_has_the_same_answer(staged, work):
    staged.session.tool("oparchive", "-o", "archive")
    assert "cache_result" in run("opwhy", "archive:archive", "shop*").out


def test_what_happens_every_night_is_routine(session):
    for night in range(3):
        session.replay(NIGHT + night * 86400, 1200, workers=2)
    (first,), (last,) = (findings(session, f"--since=@{start + 540}", "--until=+3m")
                         for start in (NIGHT, NIGHT + 2 * 86400))
    assert first["culprit"]["process"] == last["culprit"]["process"] == "worker0"
    assert (first["routine"], last["routine"]) == (False, True)
    assert findings(session, f"--since=@{NIGHT}", "--until=+8m") == []
    assert why(session, "--check", f"--until=@{NIGHT + 480}").out.startswith("OPWHY OK - Nothing stands out. |")
    assert why(session, "--check", status=3).out.startswith("OPWHY UNKNOWN - nothing was recorded")


def test_a_check_on_too_little_history_is_unknown(session):
    session.replay(NIGHT, 10, workers=2)
    assert "too little history" in why(session, "--check", f"--until=@{NIGHT + 10}", status=3).out


def test_bad_questions_are_refused(staged, recorded):
    for words, phrase in ((["unit:nothing"], "no process of that time matches 'unit:nothing'"),
                          (["event:io"], "does not take 'event:io'"),
                          ([f"--since=@{time.time() + 3600:.0f}"], "nothing was recorded in that period"),
                          (["--format=xml"], "prometheus")):
        refused(why(staged.session, *words, status=1), phrase)
    refused(why(recorded, status=1), "without metrics")


@pytest.mark.skipif(not SERVER, reason="needs the package clickhouse-server")
def test_a_fleet_lists_one_cause_on_many_hosts_once(staged, servers):  # noqa: F811
    fleet = Fleet(servers[0])
    fleet.push(staged.session, "--host=web-1", "--label=role=web")
    local = {(one["kind"], culprit_of(one), one["function"], one["start"]) for one in findings(staged.session)}
    assert {(one["kind"], culprit_of(one), one["function"], one["start"]) for one in findings(fleet, NAME)} <= local
    # The second host has only the leak, and a finding that is no finding.
    fleet.ask("INSERT INTO $findings SELECT day, 7, 'web-2\\n', ['role=db'], 1, start_ns, end_ns, document "
              "FROM $findings WHERE document LIKE '%cache_result%' AND document LIKE '%\"kind\":\"memory\"%' LIMIT 1")
    fleet.ask("INSERT INTO $findings SELECT day, 7, host, labels, 2, start_ns, end_ns, '[1' FROM $findings WHERE id=1")
    fleet.ask("INSERT INTO $judgements SELECT day, 7, host, labels, start_ns, end_ns, [1, 2], [] FROM $findings "
              "WHERE id=1")
    leak, = (one for one in findings(fleet) if one["function"] == "cache_result" and one["kind"] == "memory")
    assert sorted(one["host"] for one in leak["hosts"]) == ["web-1", "web-2\\x0a"]
    text = why(fleet, "command:indexer").out
    assert re.search(r"Hosts +1 of 2: web-1\.\n.*indexer.*\n.*update_index", text)
    assert "1 findings on the server" in text
    assert [one["function"] for one in findings(fleet, "label:role=db")] == ["cache_result"]
    assert " Hosts: 2 of 2: " in why(fleet, "--check", "shop*", status=1).out
    refused(why(fleet, "host:none", status=1), "none of those hosts")


@pytest.mark.skipif(not SERVER, reason="needs the package clickhouse-server")
def test_an_incident_that_outlasts_a_push_is_one_finding(staged, servers):  # noqa: F811
    fleet = Fleet(servers[0])
    fleet.push(staged.session)
    once = findings(fleet)
    # The server is made to look as if the last five seconds had come after the first push.
    fleet.ask("CREATE TABLE $earlier AS $judgements")
    fleet.ask("INSERT INTO $earlier SELECT day, session, host, labels, start_ns, end_ns - 5000000000, found, replaces "
              "FROM $judgements")
    for sql in ("DROP TABLE $judgements", "RENAME TABLE $earlier TO $judgements", "TRUNCATE TABLE $batches"):
        fleet.ask(sql)
    fleet.push(staged.session)
    assert findings(fleet) == once and fleet.ask("SELECT sum(length(replaces)) FROM $judgements") != "0"
