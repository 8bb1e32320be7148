"""libopscope, as it is installed."""
import json
import re

import pytest

from support import BUILD, ROOT, SANITIZED, STRANGER, Session, build, counted, needs, needs_root, run


@pytest.fixture
def installed(work, monkeypatch):
    run("make", "-s", "-C", BUILD.parent, "install", f"prefix={work}/usr", f"CONFIG={work}/opscope.conf")
    monkeypatch.setenv("PKG_CONFIG_PATH", f"{work}/usr/lib/pkgconfig")
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{work}/usr/lib")
    return work / "usr"


def flags(*words):
    return run("pkg-config", *words, "opscope").out.split()


@pytest.mark.parametrize("kind", ["shared", "static", pytest.param("fortran", marks=needs("gfortran"))])
def test_examples(installed, work, kind):
    examples = ROOT / "doc/examples"
    if kind == "fortran":
        run("gfortran", "-std=f2018", "-Wall", "-Werror", installed / "include/opscope.f90", examples / "phases.f90",
            *flags("--libs"))
    else:
        static = ["--static"] if kind == "static" else []
        words = [*static, *flags(*static, "--cflags", "--libs")]
        run("gcc", "-std=c99", "-Wall", "-Wextra", "-Werror", examples / "phases.c", *words)
    done = run("./a.out", env={"OPSCOPE_EVENTS": "page-faults", "OPSCOPE_OUTPUT": "out.json"})
    assert re.fullmatch(r"sum 500000500000\ntask-clock [1-9]\d+\npage-faults [1-9]\d*\n", done.out) and not done.err
    fill, total = json.loads((work / "out.json").read_text())["threads"][0]["regions"]
    assert (fill["name"], total["name"]) == ("fill", "sum")
    assert fill["counts"]["page-faults"] > total["counts"]["page-faults"]
    assert "filled" in run("ocount", "./a.out").out


@needs("gfortran")
def test_every_fortran_function(installed):
    run("gfortran", installed / "include/opscope.f90", ROOT / "tests/workloads/library.f90", *flags("--libs"))
    assert run("./a.out").out == "done\n"


def test_only_the_header_is_exported_and_all_of_it_is_documented(installed):
    declared = set(re.findall(r"\b(opscope_\w+)\(", (installed / "include/opscope.h").read_text()))
    shared = run("nm", "-D", "--defined-only", installed / "lib/libopscope.so").out
    static = run("nm", "-g", "--defined-only", installed / "lib/libopscope.a").out
    assert set(re.findall(r" [B-Z] (\w+)@@OPSCOPE_", shared)) == set(re.findall(r" [B-Z] (\w+)", shared)) == declared
    assert set(re.findall(r" [A-Z] (\w+)", static)) == declared
    for name in declared:
        assert name in (installed / f"share/man/man3/{name}.3").read_text()
        assert name in (installed / "include/opscope.f90").read_text()


@pytest.mark.parametrize("user", [None, pytest.param(STRANGER, marks=needs_root)])
def test_sets_count_their_own_thread(library_user, user):
    done = run(library_user, "sets", user=user)
    assert done.out + done.err == ""


def test_a_child_is_refused_its_parents_set(library_user):
    assert run(library_user, "fork").err == ""


def test_sets_and_regions_under_the_sanitizers(work):
    if not SANITIZED.exists():
        pytest.skip("needs make sanitized")
    program = build(work / "a", "library.c", f"-I{ROOT}/libopscope", SANITIZED / "lib/libopscope.a", "-lpfm",
                    "-fsanitize=address,undefined", "-DSLACK=1000")
    run(program, "sets")
    run(program, "regions", env={"OPSCOPE_OUTPUT": "out.json"})
    assert len(json.loads((work / "out.json").read_text())["threads"]) == 4


def test_regions_nest_in_each_thread(library_user, work, has_cycles):
    run(library_user, "regions", env={"OPSCOPE_EVENTS": "page-faults,cycles", "OPSCOPE_OUTPUT": "out-%p.json"})
    path, = work.glob("out-*.json")
    summary = json.loads(path.read_text())
    assert path.name == f"out-{summary['pid']}.json" and len(summary["threads"]) == 4
    for thread in summary["threads"]:
        outer, = thread["regions"]
        inner, = outer["regions"]
        assert (outer["calls"], inner["calls"], inner["name"]) == (1, 3, 'in "ner" é')
        assert 500 <= outer["counts"]["page-faults"] < 520 and 300 <= inner["counts"]["page-faults"] < 310
        assert (outer["counts"]["cycles"] is not None) == has_cycles


def test_without_a_tool_it_does_nothing(library_user, work):
    for mode in ("regions", "serve"):
        done = run(library_user, mode)
        assert done.out + done.err == ""
    assert list(work.iterdir()) == []


def test_with_a_wrong_event_regions_are_only_timed(library_user, work):
    done = run(library_user, "regions", env={"OPSCOPE_EVENTS": "cs,nonsense", "OPSCOPE_OUTPUT": "out.json"})
    summary = json.loads((work / "out.json").read_text())
    outer, = summary["threads"][0]["regions"]
    assert not done.err and "nonsense" in summary["problem"] and outer["real_ns"] > 0 and outer["counts"] == {}


def test_a_region_that_never_ends_says_so(library_user, work):
    run(library_user, "unended", env={"OPSCOPE_EVENTS": "faults,faults", "OPSCOPE_OUTPUT": "out.json"})
    assert '"is_open": true, "calls": 0, "real_ns": 0, "counts": {"faults": null}' in (work / "out.json").read_text()
    assert ['"child"' in path.read_text() for path in sorted(work.glob("out.json*"))] == [False, True]


def test_a_cancelled_thread_holds_no_lock(library_user):
    assert run(library_user, "cancel").err == ""


def test_any_allocation_may_fail(work):
    program = build(work / "a", "no_memory.c", f"-I{ROOT}/libopscope", BUILD / "lib/libopscope.a", "-lpfm")
    assert int(run(program, env={"OPSCOPE_EVENTS": "faults", "OPSCOPE_OUTPUT": "out.json"}).out) > 50


def test_a_server_profiles_one_phase(library_user, work):
    session = Session(work / "session")
    session.operf("--paused", "--event=cpu-clock:500000", library_user, "serve")
    counts = session.counts()
    assert counts["serving"] > 400 and not counts["loading"]
    assert session.counts("--since=mark:ready, <at> last", "--until=mark:done")["serving"] == counts["serving"]


def test_a_server_counts_one_phase(library_user):
    row, = counted("--paused", "-e", "page-faults", library_user, "serve")
    assert 1000 <= row["value"] < 1030
    rows = counted("-i", "100", "-e", "page-faults", library_user, "serve", kind=None)
    names = [row["name"] for row in rows if row["kind"] != "resource"]
    assert re.fullmatch(r"(page-faults;)+ready, <at> last;(page-faults;)+done;(page-faults;)+", ";".join(names) + ";")
