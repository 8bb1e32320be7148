"""What schema 2 adds to a fleet: units and jobs, resources, metrics, and the migration. test_opwhy.py has findings."""
import collections
import json
import shutil

import pytest

from conftest import public_folder
from relay import forward, relay
from support import ROOT, Session, refused, run, sanitized
from test_compatibility import expect_reports
from test_fleet import START, Fleet, added, fleet, pytestmark, servers  # noqa: F401
from test_upgrade import RELEASE, OldSession

NEW_TABLES = "amounts", "metrics", "findings", "judgements"


@pytest.fixture(scope="module")
def hosts(tools):
    folder = public_folder()
    sessions = {name: Session(folder / name) for name in ("small", "large")}
    for cpus, session in enumerate(sessions.values(), 1):
        session.replay(START + 100, 40, cpus=cpus, workers=3, resources=True)
    yield sessions
    shutil.rmtree(folder)


@pytest.fixture(scope="module", params=[1, 2], ids=["one node", "two shards"])
def full(servers, hosts, request):  # noqa: F811
    whole = Fleet(*servers[:request.param])
    for name, session in hosts.items():
        assert whole.push(session, f"--host={name}", f"--label=size={name}").err == ""
    return whole


def names_used_twice():
    names = ([line.split()[-1] for line in run("nm", shutil.which(tool)).out.splitlines()]
             for tool in ("opctl", "operf"))
    return {name for own in names for name, count in collections.Counter(own).items() if count > 1}


def by_group(session, key, *terms):
    sums = collections.Counter()
    for row in session.rows(f"--group-by={key}", *terms):
        sums[row["systemd_unit" if key == "unit" else key]] += int(row["samples"])
    return sums


@pytest.mark.parametrize("term", ["event:memory", "event:io", "event:wait", "event:sync", "reason:lock"])
def test_resources_are_the_hosts_added_up(full, hosts, term):
    for terms in ([term], [term, f"--since=@{START + 110}"]):
        assert full.stacks(*terms) == added(hosts.values(), Session.stacks, *terms)
        flat = added(hosts.values(), Session.counts, *terms)
        # A fleet takes an image's functions of one name for one, so what one gives back cancels the other's growth.
        differences = (flat - full.counts(*terms)) + (full.counts(*terms) - flat)
        assert set(differences) <= (names_used_twice() if term == "event:memory" else set())
    assert full.total() == sum(session.total() for session in hosts.values())


@pytest.mark.parametrize("key", ["unit", "job", "command", "user", "container", "reason"])
def test_groups_and_terms(full, hosts, key):
    groups = by_group(full, key)
    assert groups == added(hosts.values(), by_group, key)
    name = max(groups)
    assert full.stacks(f"{key}:{name}") == added(hosts.values(), Session.stacks, f"{key}:{name}")
    refused(full.report(f"{key}:nonsense", status=1), "nonsense")


def test_what_stays_on_the_hosts(full):
    for word in ("file:/var", "process:7", "--group-by=file", "--group-by=process"):
        refused(full.report(word, status=1), "fleet")
    refused(full.tool("opstat", "--by=disk", status=1), "whole hosts")


def test_opstat_ranks_hosts(full, hosts):
    rows = full.stat_rows("--sort=cpu")
    assert [row["host"] for row in rows] == ["large", "small"]
    for row in full.stat_rows("--interval=20s", f"--until=@{START + 120}"):
        own, = (one for one in hosts[row["host"]].stat_rows("--interval=20s") if one["start"] == row["start"])
        assert {name: row[name] for name in own} == own
    assert [row["host"] for row in full.stat_rows("label:size=small")] == ["small"]
    lines = full.tool("opstat", "--sort=cpu", "-r", "--no-header").out.splitlines()
    assert [line.split()[-1] for line in lines] == ["small", "large"]


def test_schema_1_takes_samples_until_it_is_migrated(fleet, hosts):  # noqa: F811
    for table in NEW_TABLES:
        fleet.ask(f"DROP TABLE ${table}")
    assert "oppush --init" in fleet.push(hosts["small"], "--host=small").err
    assert fleet.stacks() == hosts["small"].stacks()
    for tool in ("opstat", "opwhy"):
        refused(fleet.tool(tool, status=1), "oppush --init")
    run(sanitized("oppush"), f"--to={fleet.url}", "--init")
    fleet.push(hosts["large"], "--host=large")
    assert fleet.stacks() == added(hosts.values(), Session.stacks)
    assert fleet.stacks("event:io") == hosts["large"].stacks("event:io")
    assert "not measured: small" in fleet.tool("opstat").err
    assert "Nothing is known of small" in fleet.tool("opwhy", "--since=3d").out


def test_stored_tables_of_schema_2_open_whole(fleet, work):  # noqa: F811
    run("tar", "-xf", ROOT / "tests/sessions/format-2-parts.tar.xz", "--no-same-owner", "-C", work, "fleet.json")
    stored = json.loads((work / "fleet.json").read_text())
    fleet.ask(f"DROP DATABASE {fleet.database}")
    fleet.ask(f"CREATE DATABASE {fleet.database}")
    for statement in stored["statements"]:
        fleet.ask(statement)
    run("oppush", f"--to={fleet.url}", "--init")
    expect_reports(stored["reports"], work, f" --from={fleet.url}")


@pytest.mark.skipif(not RELEASE.exists(), reason="needs the last release's tools: make check-upgrade")
def test_the_last_release_goes_on_after_the_migration(servers, hosts, work):  # noqa: F811
    both, old = Fleet(servers[0]), [OldSession(work / name) for name in ("before", "after")]
    both.ask(f"DROP DATABASE {both.database}")
    run(RELEASE / "oppush", f"--to={both.url}", "--init")
    for session in old:
        session.tool(RELEASE / "operf", "-g", RELEASE / "../examples/fft", "0.2")
        session.tool(RELEASE / "oppush", f"--to={both.url}")
        run("oppush", f"--to={both.url}", "--init")
    both.push(hosts["small"])
    # The old and new sessions have different sampling periods, so one report on both would weight the samples.
    assert both.stacks("fft") == added(old, OldSession.stacks)
    assert both.stacks("opctl,operf") == hosts["small"].stacks()
    assert by_group(both, "command")["fft"] == sum(one.total() for one in old)
    lines = run(RELEASE / "opreport", f"--from={both.url}", "--format=folded", "opctl,operf").out.splitlines()
    assert sum(int(line.split()[-1]) for line in lines) == hosts["small"].total()


@pytest.mark.parametrize("has_setting", [False, True])
def test_inserts_are_waited_for_where_the_server_can_buffer_them(fleet, hosts, has_setting):  # noqa: F811
    inserts = []

    def answer(request):
        if "system.settings" in request.sql and has_setting:
            return 200, b"1\n"
        inserts.extend([request.query.get("wait_for_async_insert")] * ("INSERT" in request.sql))
        request.path = request.path.replace("wait_for_async_insert=1&", "")
        return forward(fleet.servers[0], request)

    with relay(answer) as url:
        fleet.push(hosts["small"], url=url)
    assert set(inserts) == {"1" if has_setting else None}
