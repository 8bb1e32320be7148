"""Every way of starting, mapping and ending, and the name that its hot function must get."""
import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from support import (STRANGER, build, build_library, needs, needs_root, needs_x86, resume, run,
                     share, start_paused)
from synthetic import recording

pytestmark = needs_root


@pytest.fixture
def lives(work):
    return build(work / "lives", "lives.c")


@pytest.mark.parametrize("flags", [
    "-pie", "-no-pie", "-static", "-static-pie", pytest.param("-m32", marks=needs_x86),
    pytest.param("-m32 -static", marks=needs_x86), "-Wl,--build-id=none", "-Wl,-z,noseparate-code",
    *(pytest.param(f"-fuse-ld={name}", marks=needs(f"ld.{name}")) for name in ("gold", "lld", "mold"))])
def test_link_modes(session, work, flags):
    program = build(work / "simple", "simple.c", *flags.split())
    session.start()
    run(program)
    session.expect_hot("hot", program)


@pytest.mark.parametrize("name", [b"two words", b"{a},[b]*", b"<b>&amp;\"x'", b"\xff\xfe\x1b[2J\n", b"=1+1"])
def test_any_path(session, work, name):
    program = build(work / os.fsdecode(name), "simple.c")
    session.start()
    run(program)
    session.expect_hot("hot", program)
    assert b"\x1b" not in session.report("-f").stdout


@pytest.mark.parametrize("flags", [[], ["-Wl,--build-id=0x0123456789abcdef"], ["-Wl,--build-id=none"]])
def test_two_binaries_with_one_name_and_the_same_code(session, work, flags):
    programs = [build(work / name / "same", "simple.c", f"-DHOT={name}", *flags) for name in ("one", "two")]
    session.start()
    for program in programs:
        run(program)
    for program in programs:
        session.expect_hot(program.parent.name, program)
    assert len(re.findall(r"^ +\d+ +[\d.]+ same$", session.report("same").out, re.M)) == 2


@pytest.mark.parametrize("mode,symbol", [("fork", "hot"), ("orphan", "hot"), ("main-exits", "hot"),
                                         ("copied-text", "hot_apart"), ("moved-text", "hot_apart")])
def test_lives(session, lives, mode, symbol):
    session.start()
    run(lives, mode)
    session.expect_hot(symbol, lives)


@pytest.mark.parametrize("mode,symbol", [("wait", "hot"), ("main-exits", "hot"), ("copied-text", "hot_apart")])
def test_started_and_deleted_before_the_profiler(session, lives, mode, symbol):
    process = start_paused(lives, mode)
    lives.unlink()
    session.start()
    resume(process)
    session.expect_hot(symbol, lives)


@pytest.mark.parametrize("mode", ["thread-execs", "spin-and-exec"])
def test_exec_at_the_same_address(session, work, mode):
    first = build(work / "first", "lives.c", "-no-pie")
    second = build(work / "second", "simple.c", "-no-pie", "-DHOT=after")
    session.start()
    run(first, mode, second)
    session.expect_hot("after", second)
    if mode == "spin-and-exec":
        session.expect_hot("hot", first)


def test_forks_and_execs_while_the_profiler_starts(session, work):
    program = build(work / "first", "lives.c", "-no-pie")
    other = build(work / "second", "simple.c", "-no-pie", "-DHOT=never_ran")
    with subprocess.Popen(["sh", "-c", f"for i in $(seq 60); do {program} fork-and-exec {other} 0; done"]):
        session.start()
    time.sleep(1)
    counts = session.counts(program, other)
    assert counts["hot"] > 50 and not counts["never_ran"]


def test_many_libraries_do_not_use_up_the_daemons_files(session, work):
    library, program = build_library(work / "a.so", "first"), build(work / "simple", "simple.c")
    load = ("import ctypes,os,shutil,sys\nfor i in range(400):\n"
            " ctypes.CDLL(shutil.copy(sys.argv[1], f'./{i}.so')); os.unlink(f'{i}.so')\n"
            "os.system(sys.argv[2])")
    run("sh", "-c", f"ulimit -n 200; opctl --session-dir={session.path} --event=cpu-clock --start")
    run("/usr/bin/python3", "-c", load, library, program)
    session.ctl("--save=kept")
    session.expect_hot("hot", "session:kept", program)


def test_reused_pid(session, work):
    programs = [build(work / name, "simple.c", "-no-pie", f"-DHOT={name}") for name in ("one", "two")]
    start_as = ("import ctypes,os,struct,sys; pid=ctypes.c_int(int(sys.argv[1]));"
                "args=struct.pack('11Q',0,0,0,0,17,0,0,0,ctypes.addressof(pid),1,0);"
                "child=ctypes.CDLL(None).syscall(435,args,88);"
                "os.execv(sys.argv[2],sys.argv[2:]) if not child else "
                "sys.exit(77) if child<0 else os.waitpid(child,0)")
    session.start("--separate=thread")
    with subprocess.Popen([programs[0]]) as first:
        pass
    if run("/usr/bin/python3", "-c", start_as, str(first.pid), programs[1], status=None).returncode == 77:
        pytest.skip("clone3 cannot choose a PID here")
    for program in programs:
        session.expect_hot(program.name, program, f"tgid:{first.pid}")


@pytest.mark.parametrize("how", ["deleted", "rebuilt", "overwritten", "replaced while it runs"])
def test_the_code_that_ran(session, work, how):
    program, other = build(work / "simple", "simple.c"), build(work / "other", "simple.c", "-DHOT=never_ran")
    session.start()
    with subprocess.Popen([program]):
        if how == "replaced while it runs":
            time.sleep(0.05)
            other.rename(program)
    if how == "deleted":
        program.unlink()
    elif how == "rebuilt":
        other.rename(program)
    elif how == "overwritten":
        program.write_bytes(other.read_bytes())
    session.expect_hot("hot", program)
    assert not session.counts(program)["never_ran"]


def test_overwritten_and_run_again_with_the_same_times(session, work):
    program, other = build(work / "simple", "simple.c", "-DHOT=one"), build(work / "other", "simple.c", "-DHOT=two")
    times = program.stat()
    session.start()
    run(program)
    program.write_bytes(other.read_bytes())
    os.utime(program, ns=(times.st_atime_ns, times.st_mtime_ns))
    run(program)
    counts = session.counts(program)
    assert share(counts, "one") > 40 and share(counts, "two") > 40


@pytest.mark.parametrize("decoy", [False, True])
@pytest.mark.parametrize("mount", ["-t tmpfs none box", "-t overlay -o lowerdir=real:empty none box"])
def test_own_mount_namespace(session, work, decoy, mount):
    build(work / "real/app", "simple.c")
    for name in ("box", "empty"):
        (work / name).mkdir()
    if decoy:
        build(work / "box/app", "simple.c", "-DHOT=decoy")
    session.start()
    if run("unshare", "-m", "sh", "-c", f"mount {mount} || exit 77; cp -n real/app box; exec box/app",
           status=None).returncode == 77:
        pytest.skip("this kernel cannot make that mount")
    shutil.rmtree(work / "real")
    session.expect_hot("hot", work / "box/app")


def test_a_file_system_can_be_unmounted_soon_after(session, work):
    (work / "disk").mkdir()
    program = build(work / "simple", "simple.c")
    script = ("mount -t tmpfs none disk && cp simple disk && disk/simple && "
              "for i in $(seq 50); do umount disk && exit; sleep 0.1; done; exit 1")
    session.start("--callgraph=16")
    run("unshare", "-m", "sh", "-c", script)
    session.expect_hot("hot", work / "disk" / program.name)


def test_chroot_memfd_and_loader(session, work, lives):
    build(work / "jail/jailed", "simple.c", "-static", "-DHOT=in_jail")
    loaded = build(work / "loaded", "simple.c", "-DHOT=by_loader")
    loader = re.findall(r"interpreter: (\S+)]", run("readelf", "-l", loaded).out)[0]
    session.start()
    run(lives, "chroot", "jail", "/jailed")
    run(lives, "memfd", build(work / "simple", "simple.c", "-DHOT=in_memory"))
    run(loader, loaded)
    session.expect_hot("in_jail", "jailed")
    session.expect_hot("in_memory", "*memfd:program")
    session.expect_hot("by_loader", loaded)


def test_another_library_at_the_same_address(session, work, lives):
    session.start()
    run(lives, "two-libraries", build_library(work / "a.so", "first"), build_library(work / "b.so", "other"))
    counts = session.counts(lives)
    assert share(counts, "first") > 42 and share(counts, "other") > 42


def test_generated_code_where_a_library_was(session, work, lives):
    session.start()
    run(lives, "library-then-anonymous", build_library(work / "a.so", "first"))
    counts = session.counts(lives)
    assert share(counts, "first") > 42 and share(counts, "[unnamed: no JIT map entry]") > 42


@needs_x86
@pytest.mark.parametrize("flags", [
    "-Wl,-z,lazy", "-Wl,-z,now", "-fcf-protection -Wl,-z,ibtplt", "-m32", "-m32 -no-pie -fno-pie",
    *(pytest.param(f"-fuse-ld={name}", marks=needs(f"ld.{name}")) for name in ("gold", "lld", "mold"))])
def test_plt(session, work, flags):
    program = build(work / "calls", "calls.c", "-fno-builtin", "-O0", "-Wl,--build-id", *flags.split())
    listing = run("objdump", "--disassemble=call_through_stub", program).out
    stub = int(re.findall(r"call +(\w+) <", listing)[-1], 16)
    session.tool("opimport", "-", input=recording(program, [stub, stub + 4]))
    assert session.counts() == {"labs@plt": 2}
    session.operf("--event=cpu-clock:100000", program, "plt")
    assert share(session.counts("-x", program), "labs@plt", "call_through_stub", "__x86.get_pc_thunk.bx") > 99


@needs_x86
@pytest.mark.parametrize("first_met", [0, 1])
def test_unnamed_code_under_its_neighbours_unwind_entry(session, work, first_met):
    (work / "pair.s").write_text("""
        .globl first; .type first, @function; .cfi_startproc
        first: .skip 32, 0x90; .size first, 32
        second: .skip 32, 0x90; .cfi_endproc""")
    run("gcc", "-shared", "-nostdlib", "-s", "-Wl,--build-id", "pair.s", "-o", "pair.so")
    first = int(run("nm", "-D", "pair.so").out.split()[0], 16)
    addresses = [[first + 4], [first + 40] * 9]
    session.tool("opimport", "-", input=recording(work / "pair.so", addresses[first_met] + addresses[not first_met]))
    assert session.counts() == {"first": 1, f"pair.so+{first + 32:#x}": 9}


@needs_x86
def test_a_stub_with_no_name_beside_one_that_has_one(session, work):
    (work / "stubs.c").write_text("""
        static int chosen(void) { return 1; }
        static void *choose(void) { return chosen; }
        static int indirect(void) __attribute__((ifunc("choose")));
        int puts(const char *);
        int both(void) { return puts("") + indirect(); }""")
    run("gcc", "-shared", "-fPIC", "-s", "-fcf-protection", "-Wl,-z,ibtplt,--build-id", "stubs.c", "-o", "stubs.so")
    listing = run("objdump", "-d", "-j", ".plt.sec", "stubs.so").out
    stubs = {name == "puts": int(address, 16) for address, name in re.findall(r"^(\w+) <(.*)@plt>:", listing, re.M)}
    session.tool("opimport", "-", input=recording(work / "stubs.so", [stubs[True]] + [stubs[False]] * 9))
    assert session.counts() == {"puts@plt": 1, f"stubs.so+{stubs[False]:#x}": 9}


@needs_x86
def test_symbol_without_a_size(session, work):
    program = build(work / "unsized", "unsized.s")
    session.start()
    run(program)
    assert re.fullmatch(r"unsized\+0x[0-9a-f]+", session.counts(program).most_common(1)[0][0])


@pytest.mark.parametrize("flags", ["-pie", "-static"])
def test_stripped(session, work, flags):
    program = build(work / "simple", "simple.c", flags)
    address = re.findall(r"0*(\w+) T hot\n", run("nm", program).out)[0]
    run("strip", program)
    session.start()
    run(program)
    session.expect_hot(f"simple+0x{address}", program)
    assert re.search(r"unnamed:\n.*simple: it is stripped; opreport --fetch-symbols", session.report("-l", program).err)


@pytest.mark.parametrize("owner,believed", [(0, True), (STRANGER, False)])
def test_the_richer_copy_is_used_if_its_owner_is_trusted(session, work, owner, believed):
    rich = build(work / "rich", "simple.c")
    run("strip", rich, "-o", "poor")
    os.chown(rich, owner, owner)
    session.start()
    run(rich, "0.05")
    run("./poor")
    rich.unlink()
    assert (session.counts("poor")["hot"] > 100) == believed


def test_an_image_is_kept_once(session, work):
    program = build(work / "simple", "simple.c")
    shutil.copy(program, "copy")
    session.start()
    for name in ("./simple", "./copy", "./simple"):
        run(name, "0.05")
    session.ctl("--dump")
    assert [file.read_bytes() for file in session.path.glob("images/[!.]*")].count(program.read_bytes()) == 1


@pytest.mark.parametrize("flags", ["", pytest.param("-m32", marks=needs_x86)])
def test_vdso(session, work, flags):
    program = build(work / "calls", "calls.c", *flags.split())
    session.start()
    run(program, "vdso")
    rows = [row for row in session.rows("-l", program) if row["image"] == "[vdso]"]
    assert rows and re.search(r"clock_gettime|\[vdso\]\+0x|vsyscall", rows[0]["symbol"])
    assert "[vdso]:     file format" in session.annotate("-a", "lib-image:[vdso]", program).out


def test_kernel_names_come_from_what_was_kept(session, work):
    program = build(work / "calls", "calls.c")
    session.start()
    run(program, "kernel")
    session.ctl("--shutdown")
    done = run("unshare", "-m", "sh", "-c", 'mount --bind /dev/null /proc/kallsyms && exec "$@"', "sh",
               "opreport", f"--session-dir={session.path}", "-l", program)
    assert re.search(r"kallsyms +\w*(chacha|random|crng)", done.out)
    address = next(line.split()[0] for line in open("/proc/kallsyms") if line.endswith(" _stext\n"))
    assert not any(address.encode() in file.read_bytes() for file in session.path.glob("images/*.symbols"))


@pytest.mark.parametrize("loaded_first", [True, False])
def test_bpf(session, work, loaded_first):
    program = build(work / "calls", "calls.c")
    if not loaded_first:
        session.start()
    process = start_paused(program, "bpf")
    if not process.is_ready or "busy_filter" not in Path("/proc/kallsyms").read_text():
        process.communicate(b"\n")
        pytest.skip("BPF programs are not compiled and listed here")
    if loaded_first:
        session.start()
    resume(process)
    assert re.fullmatch(r"bpf_prog_\w+_busy_filter", session.counts(program).most_common(1)[0][0])


def test_cgroups(session, work):
    top = next((path for path in map(Path, ("/sys/fs/cgroup", "/sys/fs/cgroup/unified"))
                if (path / "cgroup.controllers").exists() and os.access(path, os.W_OK)), None)
    if not top:
        pytest.skip("there is no writable version 2 cgroup hierarchy")
    program, old, new = build(work / "simple", "simple.c"), top / f"{work.name}.slice", top / f"{work.name}.scope"
    old.mkdir()
    try:
        session.start()
        new.mkdir()
        for group in (old, new):
            run("sh", "-c", f"echo $$ >{group}/cgroup.procs; exec {program}")
    finally:
        session.ctl("--dump")
        for group in filter(Path.exists, (old, new)):
            group.rmdir()
    counts = session.counts(program, by="cgroup")
    assert share(counts, f"/{old.name}") > 45 and share(counts, f"/{new.name}") > 45
    assert set(session.counts(f"cgroup:{work.name}.sc*", by="cgroup")) == {f"/{new.name}"}
    assert re.search(rf" /{old.name}\n(\t.*\n){{3}}\t.* simple\n", session.report("--group-by=cgroup", program).out)
