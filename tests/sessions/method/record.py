"""Records the sessions of format-1-reports.tar.xz. make.py runs it in private mount and UTS namespaces."""
import os
import re
import shutil
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path

from support import NIGHT, WORKLOADS, Session, run
from synthetic import ATTR, MMAP2, SAMPLE, SAMPLE_ID_ALL, USER, WITH_BUILD_ID, record

HERE = Path(__file__).resolve().parent
PLACE = Path("/srv/fixture")
ALPHA, BETA = PLACE / "alpha", PLACE / "beta"
SHORT_STACKS = "--callgraph=20", "--stack-size=2K"


def disguise_machine():
    """Covers each fact about the machine that a session stores with a made-up one."""
    socket.sethostname("fixture")
    run("mount", "-t", "tmpfs", "none", PLACE.parent)
    PLACE.mkdir()
    os.chdir(PLACE)
    for path, contents in (("/proc/cpuinfo", b"model name\t: Example CPU\ncpu MHz\t\t: 2000.000\n\n"),
                           ("/proc/sys/kernel/random/boot_id", b"00000000-0000-4000-8000-000000000001\n"),
                           ("/sys/kernel/notes", struct.pack("<III4s", 4, 20, 3, b"GNU") + bytes(range(20)))):
        Path(Path(path).name).write_bytes(contents)
        run("mount", "--bind", Path(path).name, path)


def build_workloads():
    shutil.copy(HERE / "workload.c", PLACE)
    os.utime("workload.c", (NIGHT - 7200, NIGHT - 7200))
    for program, flags in ((ALPHA, ["-g"]), (BETA, ["-fno-omit-frame-pointer"])):
        run("gcc", "-O1", *flags, "-static", "-nostdlib", "-fno-pie", "-fno-stack-protector", "-fno-ident",
            "-Wl,--build-id,-z,noseparate-code", "workload.c", "-o", program)
        os.utime(program, (NIGHT - 3600, NIGHT - 3600))
    run("gcc", "-shared", "-fPIC", HERE / "uname.c", WORKLOADS / "clock.c", "-o", "disguise.so")


def build(source_tree, build_dir):
    build_workloads()
    run("gcc", "-D_GNU_SOURCE", f"-I{source_tree}", "-xc", HERE / "coarsen.c.in", f"-L{build_dir}/lib", "-ldb", "-lpmu",
        "-lelfid", "-lutil", "-lzstd", "-lm", "-o", "coarsen")


def at_minute(minute):
    """Returns an environment in which the wall clock is now so many minutes after NIGHT."""
    Path("clock").write_text(str(NIGHT + 60 * minute + 1 - int(time.time())))
    return {"LD_PRELOAD": str(PLACE / "disguise.so"), "CLOCK_FILE": str(PLACE / "clock")}


def operf(name, *words, minute=0):
    run("operf", "-d", f"out/{name}", *words, env=at_minute(minute))


def record_grains(name, *words):
    """Leaves a segment of each grain, coarsest first. Each merged segment is made from two recordings."""
    for minute in (0, 7, 60, 67, 120, 121, 180):
        operf(name, "--append", *words, minute=minute)
    for index, grain in enumerate((3, 2, 1)):
        for count in [2] + [1] * (grain - 1):
            run("./coarsen", f"out/{name}/samples/current", str(index), str(count))


def record_killed(tool, name, *words):
    """Leaves an unsealed journal."""
    command = [tool, "-d", f"out/{name}", *words, ALPHA, "linger"]
    with subprocess.Popen(command, env={**os.environ, **at_minute(0)}) as recorder:
        time.sleep(3)
        recorder.kill()
    assert os.listdir(f"out/{name}/samples/current") == ["journal"]


def record_daemon():
    """Leaves a saved session and a current one with a bookmark. The daemon records only the workload."""
    env = at_minute(0)
    session = Session("out/daemon")
    session.ctl("--event=cpu-clock:1000000:0:0:1", "--callgraph=20", "--stack-size=2K", f"--image={ALPHA}", "--start",
                env=env)
    try:
        for action in ("--save=before", "--mark=deploy", "--dump"):
            run(ALPHA, "compute")
            session.ctl(action, env=env)
    finally:
        session.ctl("--shutdown", env=env)
    (session.path / "log").unlink()


def record_jit():
    """The shell writes the JIT map for its own PID, and then becomes the workload when the recorder is ready."""
    script = f"echo '10000000 10 generated_loop' >/tmp/perf-$$.map; echo ready; read go; exec {BETA} generate"
    with subprocess.Popen(["sh", "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as shell:
        shell.stdout.readline()
        with subprocess.Popen(["operf", "-d", "out/jit", "-g", "-e", "cpu-clock:1000000:0:0:1", f"--pid={shell.pid}"],
                              env={**os.environ, **at_minute(0)}):
            time.sleep(1)
            shell.communicate(b"\n")
    os.unlink(f"/tmp/perf-{shell.pid}.map")


def import_loads():
    """Only a hardware counter gives the source and latency of a load, so these samples are made up."""
    symbols = {name: int(address, 16) for address, name in re.findall(r"(\w+) \w (\w+)", run("nm", ALPHA).out)}
    build_id = bytes.fromhex(re.search(r"Build ID: (\w+)", run("readelf", "-n", ALPHA).out)[1])
    ip_tid_time_addr, weight, data_source, mmap_data = 15, 1 << 14, 1 << 15, 1 << 17
    attr = struct.pack("<IIQQQQQ32x", 4, 80, 0x1cd, 1000, ip_tid_time_addr | weight | data_source, 0,
                       SAMPLE_ID_ALL | mmap_data)
    data = b"PERFILE2" + struct.pack("<Q", 16) + record(ATTR, 0, attr)
    maps = [(int(start, 16), int(size, 16), int(offset, 16), 5 if flags == "R E" else 3, os.fsencode(ALPHA))
            for offset, start, size, flags in re.findall(r"LOAD +(\w+) (\w+) \w+ \w+ (\w+) (...)",
                                                         run("readelf", "-lW", ALPHA).out)]
    for start, size, offset, protection, path in [*maps, (1 << 32, 4096, 0, 3, b"//anon")]:
        is_code = protection & 4
        data += record(MMAP2, USER | (WITH_BUILD_ID if is_code else 1 << 13),
                       struct.pack("<IIQQQI20sII32sIIQ", 7, 7, start, size, offset, 20 if is_code else 0,
                                   build_id if is_code else b"", protection, 2, path, 7, 7, 1))
    hit, miss, l1, l3, ram = 2, 4, 8, 0x40, 0x80
    for function, address, level, latency, count in (("hot", symbols["small_table"], l1 | hit, 5, 9),
                                                     ("hot", symbols["big_table"], l3 | hit, 60, 4),
                                                     ("fill", symbols["big_table"] + 64, ram | hit, 300, 3),
                                                     ("fill", 1 << 32, l3 | miss, 410, 2),
                                                     ("warm", 1 << 40, 0, 0, 1)):
        data += count * record(SAMPLE, USER, struct.pack("<QIIQQQQ", symbols[function], 7, 7, 2, address, latency,
                                                         level << 5 | 2))
    Path("loads.data").write_bytes(data)
    os.utime("loads.data", (NIGHT, NIGHT))
    run("opimport", "--session-dir=out/data-latency", "loads.data", env=at_minute(0))


def record_all():
    user_time, faults = "cpu-clock:1000000:0:0:1", "page-faults:1:0:0:1"
    both = ALPHA, "compute", BETA, "compute"
    Path("out").mkdir()
    operf("flat", "-e", f"cpu-clock:1000000,{faults}", ALPHA, "compute")
    operf("flat", "-e", f"cpu-clock:1000000,{faults}", *both, minute=1)
    operf("stacks", *SHORT_STACKS, "-e", f"{user_time},{faults}", *both)
    operf("threads", "-tc", "--unwind=fp", "-e", user_time, BETA, "wait")
    operf("off-cpu", *SHORT_STACKS, "-e", "off-cpu,cpu-clock:1000000", ALPHA, "wait", BETA, "lock")
    operf("off-cpu-user", "-t", *SHORT_STACKS, "-e", "off-cpu:u", ALPHA, "wait")
    operf("data", "--data-addresses", "-e", faults, ALPHA, "touch", BETA, "touch")
    operf("data-stacks", "--data-addresses", *SHORT_STACKS, "-e", f"{faults},{user_time}", *both)
    import_loads()
    record_jit()
    record_daemon()
    record_grains("coarse-stacks", *SHORT_STACKS, "-e", user_time, ALPHA, "compute")
    record_grains("coarse-off-cpu", *SHORT_STACKS, "-e", f"off-cpu,{user_time}", ALPHA, "wait")
    record_grains("coarse-data", "--data-addresses", "-e", faults, ALPHA, "touch")
    record_grains("coarse-data-stacks", "--data-addresses", *SHORT_STACKS, "-e", faults, ALPHA, "touch")
    record_killed("operf", "killed-off-cpu", "--window=1", *SHORT_STACKS, "-e", f"off-cpu,{user_time}")
    record_killed("optrace", "killed-trace", "--stack-size=2K")
    run("optrace", "-d", "out/trace", "--stack-size=2K", "--function=touch", ALPHA, "lock", env=at_minute(0))
    operf("archived", *SHORT_STACKS, "-e", f"off-cpu,{user_time}", ALPHA, "wait", BETA, "compute")
    run("oparchive", "--session-dir=out/archived", "-o", "out/archive", env=at_minute(1))
    shutil.rmtree("out/archived")
    Path("out/source").mkdir()
    shutil.copy2("workload.c", "out/source")


if __name__ == "__main__":
    disguise_machine()
    build(*sys.argv[1:3])
    record_all()
    run("cp", "-a", "out", sys.argv[3])
