"""Each function is one row, under the name that its author knows, whichever toolchain built it."""
import re
import shutil
from pathlib import Path

import pytest
from pytest import approx

from support import Session, build, needs, needs_root, needs_x86, refused, run, sanitized, share
from synthetic import recording

pytestmark = pytest.mark.usefixtures("work")
USER_ONLY = "--event=cpu-clock:500000:0:0:1"
BURN = 'for (long i = 0; i < {}; i++) __asm__ volatile("");'


def compile_c(name, text, *flags):
    Path(name).write_text(text)
    run("gcc", "-O2", "-g", name, *flags)


def import_samples(session, program, addresses):
    session.tool("opimport", "-", input=recording(Path(program).resolve(), addresses))


def addresses_of(program, *flags):
    listed = re.findall(r"^(\w+) [tTW] (\S+)$", run("nm", *flags, program).out, re.M)
    return [(name, int(start, 16)) for start, name in listed]


@pytest.mark.parametrize("symbols", ["dynamic", "debug", "static"])
def test_the_alias_that_a_programmer_calls(session, symbols):
    wanted = ["free", "write", "open", "puts", "malloc", "fopen"]
    library = run("gcc", "-print-file-name=libc.so.6").out.strip()
    if symbols == "static":
        calls = ", ".join(wanted)
        compile_c("all.c", f"#include <fcntl.h>\n#include <stdio.h>\n#include <stdlib.h>\n#include <unistd.h>\n"
                           f"void *calls[] = {{ {calls} }}; int main(void) {{}}", "-static", "-o", "image")
    elif symbols == "dynamic":  # With another build ID, it has no debug file.
        Path("note").write_bytes(bytes.fromhex("04000000 14000000 03000000 474e5500") + bytes(range(20)))
        run("objcopy", "--update-section", ".note.gnu.build-id=note", "-R", ".gnu_debuglink", library, "image")
    else:
        shutil.copy(library, "image")
    known = {name.split("@")[0]: start for name, start in addresses_of("image", *["-D"] * (symbols != "static"))}
    import_samples(session, "image", [known[name] for name in wanted])
    assert set(session.counts()) == set(wanted)
    assert set(session.counts("-i", "__libc_free,__write,open64")) == {"free", "write", "open"}
    assert "free" not in session.counts("-e", "__libc_free")


def test_a_filter_finds_the_clones_of_a_function(session):
    compile_c("clone.c", """
        static __attribute__((noinline)) void butterflies(long n) { while (n--) __asm__ volatile(""); }
        void butterflies_too(void) {}
        int main(void) { butterflies(1000); }""", "-O3", "-no-pie", "-o", "clone")
    functions = {name: start for name, start in addresses_of("clone") if name.startswith("butterflies")}
    import_samples(session, "clone", functions.values())
    assert set(session.counts("-i", "butterflies")) == {"butterflies.constprop.0"}


@pytest.mark.parametrize("stripped", [False, True])
def test_static_functions_with_one_name_stay_apart(work, stripped):
    for name in "ab":
        Path(f"{name}.c").write_text(f"static __attribute__((noipa)) void work(void) {{ {BURN.format(9)} }}\n"
                                     f"static __attribute__((noipa)) void only_{name}(void) {{}}\n"
                                     f"void {name}(void) {{ work(), only_{name}(); }}")
    compile_c("main.c", "void a(void), b(void); int main(void) { a(), b(); }", "a.c", "b.c", "-no-pie", "-o", "twins")
    in_a, in_b = sorted(start for name, start in addresses_of("twins") if name == "work")
    alone = dict(addresses_of("twins"))["only_a"]
    if stripped:
        run("sh", "-c", "objcopy --only-keep-debug twins twins.debug && strip twins && "
                        "objcopy --add-gnu-debuglink=twins.debug twins")
    for name, first, second in (("before", 90, 10), ("after", 10, 90)):
        import_samples(Session(name), "twins", [in_a] * first + [in_b] * second + [alone])
        Session(name).tool("oparchive", "--names-only", "-o", f"{name}.archive")
    after = Session("after")
    assert after.counts() == {"work (a.c)": 10, "work (b.c)": 90, "only_a": 1}
    assert after.counts("-i", "work") == {"work (a.c)": 10, "work (b.c)": 90}
    assert after.counts("-i", "work (a.c)") == {"work (a.c)": 10}
    assert after.stacks()["twins", "work (b.c)"] == 90
    text = run("opreport", "-l", "{", "archive:before.archive", "}", "{", "archive:after.archive", "}").out
    assert re.search(r"^90 .*\+800.* work \(b\.c\)$", text, re.M)
    assert re.search(r"^10 .*-88.* work \(a\.c\)$", text, re.M)


def test_namesakes_in_files_of_one_name(session):
    for name in "ab":
        Path(name).mkdir()
        Path(name, "util.c").write_text(f"static __attribute__((noipa)) void work(void) {{}}\n"
                                        f"void {name}(void) {{ work(); }}")
    compile_c("main.c", "int main(void) {}", "-O0", "a/util.c", "b/util.c", "-no-pie", "-o", "twins")
    first, second = sorted(start for name, start in addresses_of("twins") if name == "work")
    import_samples(session, "twins", [first, second, second])
    assert session.counts() == {"work (util.c)": 1, "work (util.c #2)": 2}
    refused(session.report("-l", "-i", "WORK", status=None), "such as work (util.c")


LANGUAGES = {
    "fortran": ("gfortran", "m.f90", "gfortran -no-pie m.f90 -o m", "step", "solver::step", """
        module solver
        contains
          subroutine step()
          end subroutine
        end module
        program m
          use solver
          call step()
        end program"""),
    "pascal": ("fpc", "m.pas", "fpc -g -Mobjfpc m.pas", "AREA", "M.TBOX.AREA(LONGINT, DOUBLE)", """
        program m;
        type TBox = class function Area(n: LongInt; x: Double): Double; end;
        function TBox.Area(n: LongInt; x: Double): Double; begin Area := n * x end;
        begin TBox.Create.Area(1, 2) end."""),
    "ada": ("gnatmake", "m.adb", "gnatmake -q m.adb", "area", "m.shapes.area", """
        procedure M is
          package Shapes is procedure Area; end Shapes;
          package body Shapes is procedure Area is begin null; end Area; end Shapes;
        begin Shapes.Area; end M;"""),
    "ocaml": ("ocamlopt", "m.ml", "ocamlopt m.ml -o m", "walk", "M.walk", """
        let rec walk n = if n > 0 then walk (n - 1)
        let () = walk (Array.length Sys.argv)"""),
    "nasm": ("nasm", "m.asm", "nasm -felf64 m.asm && ld m.o -o m", "spin.again", "spin", """
        global _start
        _start: call spin
        spin: mov ecx, 9
        .again: loop .again
            ret"""),
}


@needs_x86
@pytest.mark.parametrize("language", [pytest.param(name, marks=needs(row[0])) for name, row in LANGUAGES.items()])
def test_other_languages(session, language):
    _, name, command, raw, shown, text = LANGUAGES[language]
    Path(name).write_text(text)
    run("sh", "-c", command)
    if "Build ID" not in run("readelf", "-n", "m").out:
        run("sh", "-c", {"nasm": "ld --build-id m.o -o m", "pascal": f"{command} -k--build-id"}[language])
    start = next(start for symbol, start in addresses_of("m") if raw in symbol)
    import_samples(session, "m", [start])
    found, = session.counts()
    assert re.fullmatch(re.escape(shown) + r"(\.\d+)?", found)
    assert language == "nasm" or list(session.counts("--demangle=none")) != [found]


@needs_x86
def test_c_names_that_look_encoded_are_kept(session):
    names = ["shapes__area", "base_GHCziList_foldl_info", "camlot", "__odd_MOD"]
    compile_c("plain.c", "".join(f"void {name}(void) {{ {BURN.format(i + 1)} }}\n" for i, name in enumerate(names))
              + "int main(void) {}\nvoid stg_init(void) {}\n"
              "#ifdef GHC\nvoid ZCMain_main_info(void) {}\n#endif", "-no-pie", "-o", "plain")
    import_samples(session, "plain", [dict(addresses_of("plain"))[name] for name in names])
    assert set(session.counts()) == set(names)
    run("gcc", "-DGHC", "-no-pie", "plain.c", "-o", "haskell")
    import_samples(Session("other"), "haskell", [dict(addresses_of("haskell"))[names[1]]])
    assert list(Session("other").counts()) == ["GHC.List.foldl"]


@needs_x86
@pytest.mark.parametrize("compiler,version,packer", [
    pytest.param("gcc", 4, "dwp", marks=needs("dwp", "llvm-symbolizer")),
    pytest.param("clang", 5, "llvm-dwp", marks=needs("clang", "llvm-dwp", "llvm-symbolizer"))])
def test_a_dwarf_package_gives_the_inlines_of_llvm_symbolizer(session, compiler, version, packer):
    for name in "abc":
        Path(f"{name}.c").write_text(f"""
            extern volatile int sink;
            static inline __attribute__((always_inline)) void deep_{name}(int n) {{ if (sink > 9) sink = n; }}
            static inline __attribute__((always_inline)) void inner_{name}(int n) {{ while (n--) deep_{name}(n); }}
            void {name}(int n) {{ inner_{name}(n); sink++; deep_{name}(sink); }}
            void other_{name}(int n) {{ inner_{name}(n + 1); }}""")
    Path("m.c").write_text("volatile int sink; int main(void) {}")
    run(compiler, "-O2", f"-gdwarf-{version}", "-gsplit-dwarf", "-ffunction-sections", "-fno-unroll-loops", "-c",
        "a.c", "b.c", "c.c", "m.c")
    run("sh", "-c", f"{compiler} -no-pie ?.o -o m && {packer} -e m -o m.dwp && rm ?.dwo")
    places = [start + step for name, start in addresses_of("m") if name[-1] in "abc" and len(name) in (1, 7)
              for step in range(32)]
    import_samples(session, "m", places)
    answers = run("llvm-symbolizer", "-e", "m", *map(hex, places)).out.strip().split("\n\n")
    truth = [answer.split("\n")[0] for answer in answers]
    counts = session.counts("--inlines")
    assert {name: counts[name] for name in truth if "_" in name and "other" not in name} == {
        name: truth.count(name) for name in truth if name.startswith(("deep", "inner"))}
    assert all(counts[f"deep_{name}"] for name in "abc")
    whole = Path("m.dwp").read_bytes()
    for start in range(64, len(whole) - 40, len(whole) // 12):
        Path("m.dwp").write_bytes(whole[:start] + b"\xff" * 40 + whole[start + 40:])
        session.tool(sanitized("opreport"), "-l", "--inlines")
    Path("m.dwp").unlink()
    assert session.report("-l", "--inlines").err.count("m.dwp beside it") == 1


@pytest.mark.parametrize("whole", [False, True])
def test_libraries_inside_an_archive(session, work, whole):
    archive, calls = bytes(4096), []
    for name in ("first", "second"):
        compile_c(f"{name}.c", f"void {name}(void) {{ {BURN.format(200000000)} }}", "-shared", "-o", name)
        calls += [str(len(archive)), str(dict(addresses_of(name))[name])]
        archive += Path(name).read_bytes()
        archive += bytes(-len(archive) % 4096)
    Path("app.pak").write_bytes(archive)
    compile_c("load.c", f"""#include <fcntl.h>
        #include <stdlib.h>
        #include <sys/mman.h>
        int main(int count, char **words) {{
            for (int i = 1; i < count; i += 2) {{
                long start = atol(words[i]), from = {int(whole)} ? 0 : start;
                char *base = mmap(0, {len(archive)}, PROT_READ | PROT_EXEC, MAP_PRIVATE, open("app.pak", 0), from);
                ((void (*)(void))(base + start - from + atol(words[i + 1])))();
            }}
        }}""", "-o", "load")
    session.operf(USER_ONLY, "./load", *calls)
    Path("app.pak").unlink()
    counts = session.counts()
    assert share(counts, "first") > 25 < share(counts, "second") and share(counts, "first", "second") > 95
    assert "app.pak!0x1000" in session.report("-l").out


@needs_x86
@pytest.mark.parametrize("reused", [False, True])
def test_a_forked_child_has_its_parents_jit_names(session, reused):
    compile_c("fork.c", r"""#include <stdio.h>
        #include <string.h>
        #include <sys/mman.h>
        #include <sys/wait.h>
        #include <unistd.h>
        static char path[64];
        static char *generate(char *at, const char *name) {
            char *code = mmap(at, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS | (at ? MAP_FIXED : 0), -1, 0);
            FILE *map = fopen(name ? path : "/dev/null", "a");
            memcpy(code, "\xb9\x00\x00\x00\x18\xff\xc9\x75\xfc\xc3", 10); /* It counts down from 400 million. */
            fprintf(map, "%lx a %s\n", (long)code, name);
            fclose(map);
            return code;
        }
        int main(void) {
            sprintf(path, "/tmp/perf-%d.map", getpid());
            char *code = generate(NULL, "inherited");
            if (!fork()) {
                usleep(300000);
                ((void (*)(void))code)();
                ((void (*)(void))generate(code, NULL))();
                _exit(0);
            }
            usleep(200000);
            generate(REUSED ? code : NULL, "parents_later");
            wait(NULL), usleep(300000), unlink(path);
        }""", f"-DREUSED={int(reused)}", "-o", "fork")
    session.operf(USER_ONLY, "./fork")
    counts = session.counts()
    assert share(counts, "[unnamed: no JIT map entry]") == approx(50, abs=25) and "parents_later" not in counts
    assert share(counts, "inherited", *["[unnamed: address reused]"] * reused) == approx(50, abs=25)


@needs_root
def test_kernel_threads_have_their_own_names(session):
    if Path("/proc/2/comm").read_text() != "kthreadd\n":
        pytest.skip("this PID namespace does not show the kernel's threads")
    session.operf("--system-wide", "--event=context-switches:1", "--separate-thread", "sh", "-c", "sync; sleep 0.5")
    applications = session.counts("--merge=tgid", by="application")
    assert applications["[kworker]"] and not any("/" in name for name in applications if name.startswith("["))


@needs_x86
def test_a_jump_target_is_escaped(session):
    Path("odd.s").write_bytes(b'.globl main\n.type main, @function\nmain: jmp "t\xff\x1b[2J"\n.size main, .-main\n'
                              b'.type "t\xff\x1b[2J", @function\n"t\xff\x1b[2J": ret\n.size "t\xff\x1b[2J", 1\n')
    run("clang", "-no-pie", "odd.s", "-o", "odd")
    import_samples(session, "odd", [dict(addresses_of("odd"))["main"]])
    listing = session.annotate("--assembly").stdout
    assert rb"<t\xff\x1b[2J>" in listing and b"\x1b" not in listing


@needs_root
@needs("debuginfod", "ip", "curl")
def test_one_command_fetches_the_symbols(session, work):
    served = build(work / "served/simple", "simple.c")
    run("strip", served, "-o", "simple")
    digits, = re.findall(r"Build ID: (\w+)", run("readelf", "-n", served).out)
    session.operf(USER_ONLY, "./simple")
    cache = {"DEBUGINFOD_CACHE_PATH": str(work / "cache"), "DEBUGINFOD_URLS": "", "no_proxy": "*"}
    assert "--fetch-symbols" in session.report("-l", env=cache).err
    assert "set DEBUGINFOD_URLS" in session.report("--fetch-symbols", "simple", env=cache, status=1).err
    script = f"""ip link set lo up
        debuginfod -F -d :memory: -p 8002 served >/dev/null 2>&1 & trap "kill -9 $!" EXIT
        for i in $(seq 200); do
            curl -sf -o /dev/null http://127.0.0.1:8002/buildid/{digits}/debuginfo && break; sleep 0.1
        done
        DEBUGINFOD_URLS=http://127.0.0.1:8002 opreport --session-dir={session.path} --fetch-symbols simple"""
    assert "Fetched" in run("unshare", "-n", "sh", "-c", script, env=cache).err
    session.expect_hot("hot", env=cache)


@needs("dpkg-query")
def test_the_debug_package_is_named(session):
    session.operf(USER_ONLY, "sh", "-c", "head -c 50M /dev/zero | gzip >/dev/null")
    version = run("dpkg-query", "-Wf", "${Version}", "gzip").out
    done = session.report("--fetch-symbols", "gzip", env={"DEBUGINFOD_URLS": ""}, status=1)
    assert f"install gzip-dbgsym={version}" in done.out
