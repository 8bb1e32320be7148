"""Hardware events: on the host's PMU if it has one, and on made-up machines. See also make check-guest."""
import os

import pytest

from support import (BUILD, ROOT, SHARED, Session, build, counted, needs, needs_quiet, needs_root, needs_x86, refused,
                     run, values)

needs_two_cpus = pytest.mark.skipif(not {0, 1} <= os.sched_getaffinity(0), reason="needs CPUs 0 and 1")


@needs_root
@pytest.mark.parametrize("check", ["real_cycles_split_three_to_one", "ocount_counts_a_loop", "native_name",
                                   "library_counts_a_loop", "twelve_events_take_turns", "stacks_are_whole",
                                   "metrics_and_utilization_use_counters"])
def test_on_the_hosts_counters(work, has_cycles, check):
    if not has_cycles:
        pytest.skip("this machine has no PMU; make check-guest runs it on an emulated one")
    build(work / "pmu", "pmu.c", f"-I{ROOT}/libopscope", BUILD / "lib/libopscope.a", "-lpfm")
    run(ROOT / "tests/guest/checks", check, env={"PATH": f"{work}:{os.environ['PATH']}"})


class Machine:
    def __init__(self, work):
        self.work = work
        shim = build(work / "fake_pmu.so", "fake_pmu.c", "-shared", "-fPIC")
        self.env = {"LD_PRELOAD": str(shim), "OPSCOPE_SYSFS": str(work / "sys"), "FAKE_LOG": str(work / "opened")}

    def write(self, folder, files):
        for name, text in files.items():
            path = self.work / "sys" / folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{text}\n")

    def pmus(self, files):
        self.write("bus/event_source/devices", files)

    def cpus(self, *places):
        self.write("devices/system/cpu", {"online": f"0-{len(places) - 1}"})
        for cpu, (socket, siblings) in enumerate(places):
            self.write(f"devices/system/cpu/cpu{cpu}/topology",
                       {"physical_package_id": socket, "thread_siblings_list": siblings})

    def counts(self, counts, cpu=None):
        self.env["FAKE_COUNTS"] = "".join(f" {event}={count}" for event, count in counts.items())
        if cpu:
            self.env["LIBPFM_FORCE_PMU"] = cpu

    def opened(self):
        return [tuple(map(int, line.split())) for line in (self.work / "opened").read_text().splitlines()]


@pytest.fixture
def machine(work):
    machine = Machine(work)
    machine.cpus((0, 0), (0, 1))
    return machine


@pytest.fixture
def hybrid(machine):
    machine.pmus({"cpu_core/type": 4, "cpu_core/cpus": 0, "cpu_atom/type": 10, "cpu_atom/cpus": 1})
    return machine


@needs_root
@needs_two_cpus
@pytest.mark.parametrize("places, flag, expected", [
    ([(0, "0-1"), (0, "0-1")], "--per-core", {"S0-C0": 14}), ([(0, "0-1"), (0, "0-1")], "-c", {"0": 7, "1": 7}),
    ([(0, 0), (1, 1)], "--per-core", {"S0-C0": 7, "S1-C1": 7}), ([(0, 0), (0, 1)], "--per-socket", {"S0": 14})])
def test_rows_follow_the_topology(machine, places, flag, expected):
    machine.cpus(*places)
    machine.counts({"0:0": 7})
    rows = counted("-s", flag, "-e", "cycles", "true", env=machine.env)
    assert {str(row["id"]): row["value"] for row in rows} == expected


@needs_root
@needs_two_cpus
def test_utilization_from_counters(machine):
    machine.cpus((0, "0-1"), (0, "0-1"))
    machine.pmus({"msr/type": 9, "msr/events/tsc": "event=0", "msr/format/event": "config:0-63"})
    machine.counts({"9:0": 1000, "0:9": 250})
    rows = counted("-s", "--utilization", "sleep", "0.2", env=machine.env, kind="utilization")
    assert [(row["scope"], row["value"], row["source"]) for row in rows if not row["mode"]] == [
        ("core", 25, "counters"), ("cpu", 25, "counters"), ("cpu", 25, "counters")]


@needs_root
@needs_two_cpus
def test_utilization_without_a_turn_on_the_counters(machine):
    machine.pmus({"msr/type": 9, "msr/events/tsc": "event=0", "msr/format/event": "config:0-63"})
    machine.counts({"9:0": 1000, "0:9": 0})
    rows = counted("-s", "--utilization", "sleep", "0.1", env={**machine.env, "FAKE_SHARES": "0 0 0"},
                   kind="utilization")
    assert {row["source"] for row in rows} == {"scheduler"}


@needs_root
@needs_two_cpus
def test_each_cpu_is_scaled_by_its_own_share(machine):
    machine.counts({"0:0": 1000})
    row, = counted("-s", "-e", "cycles", "sleep", "0.2", env={**machine.env, "FAKE_SHARES": "100 100 10"})
    assert row["value"] == pytest.approx(11000, abs=2) and row["percent_counted"] == pytest.approx(55, abs=8)


@needs_two_cpus
def test_an_event_of_one_type_of_core_is_scaled_to_the_time_there(hybrid, work):
    hybrid.pmus({"cpu_atom/format/event": "config:0-7"})
    hybrid.counts({"a:5": 1000})
    program = build(work / "simple", "simple.c")
    for share, expected in ((75, 1000), (25, 2000)):  # it spends half of its time on the CPU of that type
        got = values("-e", "cpu_atom/event=5/", "sh", "-c", f"for c in 0 1; do taskset -c $c {program} 0.2; done",
                     env={**hybrid.env, "FAKE_SHARES": str(share)})
        assert list(got.values()) == [pytest.approx(expected, rel=0.1)]


@needs_two_cpus
def test_a_task_on_arm_is_counted_on_each_cpu(machine):
    machine.pmus({"armv8_a/type": 8, "armv8_a/cpus": 0, "armv8_b/type": 9, "armv8_b/cpus": 1})
    machine.counts({"0:1": 500})
    assert values("-e", "instructions", "true", env=machine.env) == {"instructions": pytest.approx(1000, rel=0.01)}
    assert {(config, cpu) for _, config, cpu, _, _ in machine.opened()} == {(1, 0), (1, 1)}


@needs_root
@pytest.mark.parametrize("watchdog, counters", [(0, 4), (1, 3)])
def test_the_watchdog_keeps_a_counter(machine, work, watchdog, counters):
    machine.counts({"0:0": 1, "0:5": 1})
    (work / "kernel").mkdir()
    (work / "kernel/nmi_watchdog").write_text(f"{watchdog}\n")
    text = run("unshare", "-m", "sh", "-c", "mount --bind kernel /proc/sys/kernel && ophelp",
               env={**machine.env, "FAKE_COUNTERS": "4"}).out
    assert f"Hardware counters: {counters}\n" in text


def test_events_that_need_a_leader(machine, session, work):
    machine.pmus({"cpu/type": 4, "cpu/format/event": "config:0-15", "cpu/caps/max_precise": 3,
                  "cpu/events/slots": "event=1", "cpu/events/topdown-retiring": "event=2",
                  "cpu/events/mem-loads": "event=0x1cd"})
    machine.env.update(FAKE_BEHIND=" 4:2=22 4:1cd=61", FAKE_PRECISE="3")
    done = session.operf("-e", "mem-loads:1000000,cycles:1000000", "--data-addresses",
                         build(work / "simple", "simple.c"), "0.2", env=machine.env)
    assert "cycles gives no data" in done.err and "mem-loads/ gives no data" not in done.err
    assert 0x8203 in [config for _, config, _, _, _ in machine.opened()]
    assert all(event["samples"] > 100 for event in session.json()["events"])
    machine.counts({"4:1": 1000, "4:2": 400})
    assert list(values("-e", "{slots,topdown-retiring}", "true", env=machine.env).values()) == [1000, 400]
    assert list(values("-e", "topdown-retiring", "true", env=machine.env).values()) == [None]


@needs_root
@needs_two_cpus
def test_each_type_of_core_is_counted(hybrid):
    hybrid.counts({"0:400000001": 500, "0:a00000001": 30})
    assert [row["value"] for row in counted("-sc", "-e", "instructions", "true", env=hybrid.env)] == [500, 30]
    assert values("-e", "instructions", "true", env=hybrid.env) == {"instructions": 530}


@needs_two_cpus
def test_each_type_of_core_is_sampled(hybrid, session, work):
    program = build(work / "simple", "simple.c")
    session.operf("-c", "-e", "cycles:1000000", "sh", "-c", f"for c in 0 1; do taskset -c $c {program} 0.3; done",
                  env=hybrid.env)
    assert {(config >> 32, cpu) for _, config, cpu, _, _ in hybrid.opened() if cpu >= 0} == {(4, 0), (10, 1)}
    assert session.counts("cpu:0")["hot"] > 100 and session.counts("cpu:1")["hot"] > 100


@pytest.mark.parametrize("pmus, name", [({"cpu/caps/max_precise": 3}, "PEBS"), ({"ibs_op/type": 11}, "IBS")])
def test_precise_levels(machine, session, work, pmus, name):
    machine.pmus(pmus)
    env, program = {**machine.env, "FAKE_PRECISE": "2"}, build(work / "simple", "simple.c")
    for flags, level in (([], 2), (["--precise=1"], 1), (["--precise=0"], 0)):
        session.operf(*flags, "-e", "cycles:1000000", program, "0.1", env=env)
        assert machine.opened()[-1][3] == session.json()["events"][0]["precise"] == level
        assert (f"precise level {level}, by {name}" in session.report().out) == bool(level)
    for flags, level in ((["-g"], 0), (["-g", "--precise=2"], 2)):
        session.operf(*flags, "-e", "cycles:1000000", program, "0.1", env=env)
        assert machine.opened()[-1][3] == level
    refused(session.operf("--precise=3", program, env=env, status=1), "precise level 3")
    refused(session.operf("--precise=1", "-e", "cpu-clock", program, status=1), "no hardware counter")


@needs_root
def test_the_preset_leaves_the_precise_counter_to_others(machine, session):
    machine.pmus({"cpu/caps/max_precise": 3})
    session.ctl("--preset=service", "--callgraph=0", "--watch=none", "--start",
                env={**machine.env, "FAKE_PRECISE": "3"})
    assert {precise for _, _, _, precise, _ in machine.opened()} == {0}


@needs_root
@needs_quiet
@pytest.mark.parametrize("is_system_wide", [False, True])
def test_a_busy_cpu_is_fully_loaded_at_any_clock_rate(machine, session, work, is_system_wide):
    """The made-up CPU does a cycle in a nanosecond, whatever this machine's top speed is."""
    cpu = max(os.sched_getaffinity(0))
    command = "taskset", "-c", str(cpu), build(work / "simple", "simple.c"), "3.2"
    if is_system_wide:
        session.ctl("-e", "cycles:2000000", "--window=1", f"--cpus={cpu}", "--start", env=machine.env)
        run(*command)
        session.ctl("--shutdown")
    else:
        session.operf("-e", "cycles:2000000", "--window=1", *command, env=machine.env)
    loads = [float(row["load"]) for row in session.rows("--timeline=1s")[1:3]]
    assert loads == pytest.approx([100 if is_system_wide else 100 / os.cpu_count()] * 2, rel=0.12)


@needs_root
@needs_two_cpus
@pytest.mark.parametrize("flags, sampled", [
    (["--preset=service"], {0}), (["--preset=service", "--cpus=ALL"], {0, 1}), ([], {0, 1}), (["--cpus= 1 - 1"], {1})])
def test_isolated_cpus(machine, session, work, flags, sampled):
    machine.write("devices/system/cpu", {"isolated": "", "nohz_full": "1"})
    program = build(work / "simple", "simple.c")
    said = session.ctl(*flags, "--watch=none", "--separate=cpu", "-F500", "--start", env=machine.env).out
    assert "nohz_full, and a frequency would restart their tick" in said
    assert 1 not in os.sched_getaffinity(session.pid())
    for cpu in "01":
        run("taskset", "-c", cpu, program, "0.3")
    assert {int(row["cpu"]) for row in session.rows(program)} == sampled
    for skipped in {0, 1} - sampled:
        assert all(f"Not sampling CPU {skipped}" in text for text in (said, session.ctl("--status").out))
        assert f"CPU {skipped}" in session.report().err


@needs_root
@pytest.mark.parametrize("cpus, phrase", [("4000", "none of the CPUs"), ("3-1", "0-3,8"), ("first", "0-3,8")])
def test_a_wrong_list_of_cpus(session, cpus, phrase):
    refused(session.ctl(f"--cpus={cpus}", status=1), phrase)


def test_generic_metrics(machine):
    machine.counts({"0:0": 4000, "0:1": 2000, "0:4": 400, "0:5": 20, "0:2": 50, "0:3": 5, "0:7": 1000,
                    "3:0": 800, "3:10000": 16})
    got = values("--metrics", "true", env=machine.env, kind="metric")
    assert got.items() >= {"ipc": 0.5, "cpi": 2, "branch_miss_rate": 5, "cache_miss_rate.last": 10, "gflops": None,
                           "cache_miss_rate.l1d": 2, "cpi.frontend": 0.5, "cpi.backend": None}.items()
    assert values("-e", "papi_br_prc,PAPI_L1_DCM", "true", env=machine.env) == {"PAPI_BR_PRC": 380, "PAPI_L1_DCM": 16}


@needs_x86
def test_intel_operations_are_weighed_by_width(machine):
    masks = {0x01: 1, 0x04: 10, 0x10: 100, 0x40: 1000, 0x02: 1, 0x08: 10, 0x20: 100, 0x80: 1000}
    machine.counts({f"4:{mask:x}c7": count for mask, count in masks.items()}, cpu="skx")
    assert values("-e", "PAPI_DP_OPS,PAPI_SP_OPS,PAPI_FP_OPS", "true", env=machine.env) == {
        "PAPI_DP_OPS": 8421, "PAPI_SP_OPS": 16841, "PAPI_FP_OPS": 25262}


@pytest.mark.parametrize("events", [
    {"slots": 1000, "topdown-retiring": 400, "topdown-fe-bound": 200, "topdown-bad-spec": 100, "topdown-be-bound": 300},
    {"topdown-total-slots": 1000, "topdown-slots-retired": 400, "topdown-fetch-bubbles": 200,
     "topdown-slots-issued": 470, "topdown-recovery-bubbles": 30}], ids=["ice-lake", "skylake"])
def test_top_down(machine, events):
    machine.pmus({"cpu/type": 4, "cpu/format/event": "config:0-7",
                  **{f"cpu/events/{name}": f"event={code}" for code, name in enumerate(events, 1)}})
    machine.counts({"0:0": 250, "0:1": 125, **{f"4:{code}": n for code, n in enumerate(events.values(), 1)}})
    assert values("--metrics=topdown,cpi", "true", env=machine.env, kind="metric") == pytest.approx({
        "topdown.retiring": 40, "topdown.frontend": 20, "topdown.speculation": 10, "topdown.backend": 30,
        "cpi": 2, "cpi.retiring": 0.8, "cpi.frontend": 0.4, "cpi.speculation": 0.2, "cpi.backend": 0.6})


@pytest.mark.parametrize("cpu, false_stalls", [("0x00000000410fd490", 200), ("0x00000000410fd493", 0)])
def test_top_down_on_arm(machine, cpu, false_stalls):
    events = {"op_retired": 400, "op_spec": 500, "stall_slot": 500 + false_stalls,
              "stall_slot_frontend": 200 + false_stalls, "stall_slot_backend": 300}
    machine.pmus({"armv9/type": 8, "armv9/cpus": "0-1", "armv9/caps/slots": "0x05", "armv9/format/event": "config:0-7",
                  **{f"armv9/events/{name}": f"event={code}" for code, name in enumerate(events, 1)}})
    machine.write("devices/system/cpu/cpu0", {"regs/identification/midr_el1": cpu})
    machine.counts({"0:0": 200, **{f"8:{code}": n for code, n in enumerate(events.values(), 1)}})
    assert values("--metrics=topdown", "true", env=machine.env, kind="metric") == pytest.approx({
        "topdown.retiring": 40, "topdown.frontend": 20, "topdown.speculation": 10, "topdown.backend": 30})


@needs_x86
def test_top_down_on_zen_4(machine):
    machine.counts({"4:76": 1000, "4:c1": 2400, "4:1000001a0": 1200, "4:100001ea0": 1800, "4:7aa": 3000},
                   cpu="amd64_fam19h_zen4")
    assert values("--metrics=topdown", "true", env=machine.env, kind="metric") == pytest.approx({
        "topdown.retiring": 40, "topdown.frontend": 20, "topdown.speculation": 10, "topdown.backend": 30})


def test_page_faults_by_variable(library_user, session):
    session.operf("-g", "-e", "page-faults:1", "--data-addresses", library_user, "data")
    rows = {row["variable"]: int(row["samples"]) for row in session.rows("--data")}
    assert 298 <= rows["big_table"] <= 300 and 98 <= rows["small_table"] <= 100
    mappings = {row["mapping"]: int(row["samples"]) for row in session.rows("--data=mapping")}
    assert 200 <= mappings["[anon]"] < 250 and 396 <= mappings[str(library_user)] < 420
    assert sum(mappings.values()) == session.total()
    assert sum(n for stack, n in session.stacks().items() if "main" in stack) >= 596


def test_data_needs_addresses(recorded, session):
    refused(recorded.report("--data", status=1), "--data-addresses")
    assert "gives no data addresses" in session.operf("-e", "cpu-clock", "--data-addresses", "true").err


@pytest.mark.skipif(not (SHARED / "perf-data").exists(), reason="needs the shared recordings")
def test_latency_and_source_of_a_recording(work):
    session = Session(work / "imported")
    session.tool("opimport", SHARED / "perf-data/perf.data.weight_struct")
    rows = session.rows("--data")
    assert sum(int(row["samples"]) for row in rows) == 14
    assert sum(int(row["samples"]) * float(row["latency"]) for row in rows) == pytest.approx(1725)
    assert {(os.path.basename(row["application"]), row["source"], float(row["latency"]))
            for row in rows if row["mapping"] == "[anon]"} == {
        ("mmanager", "L3", 240), ("highlanderd", "L1", 168), ("borglet", "L3", 117), ("machdocd", "fill buffer", 70)}


@needs("xmllint")
@pytest.mark.skipif(not (SHARED / "oprofile").exists(), reason="needs OProfile's schema")
@pytest.mark.parametrize("words", [[], pytest.param(["--cpu-type=i386/skylake"], marks=needs_x86)])
def test_ophelp_xml_is_valid(words):
    text = run("ophelp", "--xml", *words).stdout
    run("xmllint", "--noout", "--schema", SHARED / "oprofile/ophelp.xsd", "-", input=text)
    assert text.count(b"<event ") > 50


def test_ophelp_lists_and_searches(has_cycles):
    text = run("ophelp").out
    assert "\npage-faults: (opens here)\n" in text and ("\ncycles: (opens here)\n" in text) == has_cycles
    assert ("Hardware counters: 0" in text) != has_cycles
    assert "\nPAPI_DP_OPS: (derived, " in text and "\nPAPI_TOT_CYC: (derived" not in text
    found = run("ophelp", "--search=FAULT").out
    assert "major-faults:" in found and "task-clock:" not in found
    run("ophelp", "--check-events", run("ophelp", "-d").out.strip())
    refused(run("ophelp", "-e", "nonsense:1000", status=1), "nonsense")


@needs_x86
def test_ophelp_describes_another_cpu():
    assert run("ophelp", "-c", "skx", "FP_ARITH_INST_RETIRED").out == f"{0xc7}\n"
    assert "SCALAR_DOUBLE" in run("ophelp", "-c", "skx", "-s", "fp_arith").out
    for name, title, own, other in (("skx", "Skylake X", "UOPS_ISSUED:", "RETIRED_SSE_AVX_FLOPS:"),
                                    ("zen2", "Zen2", "RETIRED_SSE_AVX_FLOPS:", "UOPS_ISSUED:")):
        text = run("ophelp", "-c", name).out
        assert title in text.split("\n")[0] and own in text and other not in text and "_dp_to" not in text
    for name, title in (("i386/ivybridge", "Ivy Bridge"), ("x86-64/family10", "Fam10h")):
        assert title in run("ophelp", "-rc", name).out
    refused(run("ophelp", "-c", "nonsense", status=1), "nonsense")
