"""A binary cannot make a report reveal a file that its owner cannot read."""
import os
import shutil
import struct
from pathlib import Path

import pytest

from support import STRANGER, SUDOER, WORKLOADS, Session, build, needs, needs_root, needs_x86, refused, run

pytestmark = needs_root
SECRET = "hidden_words"
GROUP = 61003
SPIN = "int main(void) { for (volatile int i = 0; i < 60000000; i++); return 0; }\n"


def compile_naming(work, path, owner=STRANGER, name="program"):
    (work / "own").mkdir(exist_ok=True)
    os.chown(work / "own", STRANGER, STRANGER)
    run("gcc", "-g", "-fdebug-prefix-map=" + f"{work}=.", "-xc", "-", "-o", work / "own" / name,
        input=f'#line 1 "{path}"\n{SPIN}'.encode())
    os.chown(work / "own" / name, owner, owner)
    return work / "own" / name


def write_secret(path, mode=0o600, owner=0, group=0):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"{SECRET}\n" * 50)
    os.chown(path, owner, group)
    path.chmod(mode)
    return path


def shows_secret(session, *flags, **options):
    done = session.annotate("--source", *flags, status=None, **options)
    if SECRET not in done.out:
        refused(done, "--search-dirs")
    return SECRET in done.out


def allow(path, *entries):
    """Gives a file an access control list of (tag, bits, ID) entries, besides the usual four."""
    usual = [(1, 7, -1), (4, 0, -1), (16, 7, -1), (32, path.stat().st_mode & 7, -1)]
    os.setxattr(path, "system.posix_acl_access",
                struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in sorted([*usual, *entries])))


def test_no_kind_of_report_shows_the_file(session, work):
    secret = write_secret(work / "closed/secret.c")
    session.operf(compile_naming(work, secret))
    for words in (["-s"], ["-sa"], ["-s", "--xml"], ["-sa", "--xml"], ["-s", "-o", "listing"], ["-s", "--root=/"]):
        done = session.annotate(*words, status=None)
        assert SECRET not in done.out and f"user {STRANGER} chose that path" in done.err and "--search-dirs" in done.err
    assert SECRET not in run("grep", "-r", SECRET, "listing", status=None).out
    assert "is not shown" in session.report("--format=html").err
    assert "is not shown" not in session.report("--format=html", f"--search-dirs={secret.parent}").err
    assert shows_secret(session, f"--search-dirs={secret.parent}")
    assert not shows_secret(session, f"--search-dirs={work}/own")


@pytest.mark.parametrize("path", ["{work}/own/link", "{work}/own/../closed/secret.c", "closed/secret.c",
                                  "/proc/self/root{work}/closed/secret.c", "/proc/self/cwd/closed/secret.c",
                                  "/nowhere/../closed/secret.c"])
def test_no_way_leads_into_a_closed_folder(session, work, path):
    secret = write_secret(work / "closed/secret.c", 0o644)
    secret.parent.chmod(0o700)
    session.operf(compile_naming(work, path.format(work=work)))
    run("ln", "-s", secret, "own/link", user=STRANGER)
    assert not shows_secret(session) and not shows_secret(session, f"--search-dirs={work}/own")
    secret.parent.chmod(0o711)
    assert shows_secret(session, f"--search-dirs={work}/own") == ("/root" not in path)


def test_a_path_that_leaves_a_named_folder_is_checked_from_the_root(session, work):
    (work / "closed/project/src").mkdir(parents=True)
    write_secret(work / "closed/project/notes.txt", 0o644)
    session.operf(compile_naming(work, "/x/../notes.txt"))
    for mode in (0o700, 0o711):
        (work / "closed").chmod(mode)
        assert shows_secret(session, f"--search-dirs={work}/closed/project/src") == (mode == 0o711)


@pytest.mark.parametrize("reporter", [None, SUDOER])
def test_modes_and_access_lists_decide(session, work, reporter):
    """The kernel decides for root, and opscope itself for another reader. Both must agree with cat."""
    secret = write_secret(work / "closed/secret.c", owner=SUDOER)
    os.chown(secret.parent, SUDOER, 0)
    session.operf(compile_naming(work, secret), env={"SUDO_UID": str(SUDOER)})
    outcomes = []
    for change in (lambda: None, lambda: secret.chmod(0o604), lambda: allow(secret, (2, 0, STRANGER)),
                   lambda: (secret.chmod(0o600), allow(secret, (2, 4, STRANGER))), lambda: secret.parent.chmod(0o700),
                   lambda: allow(secret.parent, (2, 1, STRANGER)), lambda: secret.chmod(0o600)):
        change()
        outcomes.append(shows_secret(session, user=reporter))
        assert outcomes[-1] == (run("cat", secret, user=STRANGER, status=None).returncode == 0)
    assert outcomes == [False, True, False, True, False, True, False]


@pytest.mark.parametrize("reporter", [0, SUDOER])
def test_the_owners_groups_count(session, work, reporter):
    secret = write_secret(work / "secret.c", 0o640, SUDOER, GROUP)
    session.operf(compile_naming(work, secret), env={"SUDO_UID": str(SUDOER)})
    (work / "passwd").write_text(f"stranger:x:{STRANGER}:{STRANGER}::/:/bin/sh\n")
    script = 'mount --bind passwd /etc/passwd && mount --bind group /etc/group && exec "$@"'
    inside = Session(session.path, ["unshare", "-m", "sh", "-c", script, "-", "setpriv", f"--reuid={reporter}"])
    for members in ("", "stranger"):
        (work / "group").write_text(f"team:x:{GROUP}:{members}\n")
        assert shows_secret(inside) == bool(members)


def test_owners_see_their_own_sources(session, work):
    """Root's program may be built from a user's tree, but not from a link that the user puts there."""
    program = compile_naming(work, work / "own/source.c")
    roots = compile_naming(work, work / "own/source.c", owner=0, name="installed")
    source = write_secret(work / "own/source.c", owner=STRANGER)
    source.parent.chmod(0o700)
    session.operf("sh", "-c", f"{program}; {roots}")
    session.tool("oparchive", "-o", "packed")
    assert shows_secret(session, program) and shows_secret(session, roots)
    assert SECRET in run("opannotate", "--source", f"archive:{work}/packed", program).out
    os.chown(source, 0, 0)
    assert shows_secret(session, roots) and not shows_secret(session, program)
    both = session.annotate("--source")
    assert SECRET in both.out and "is not shown" in both.err
    source.rename(work / "secret.c")
    run("ln", "-s", work / "secret.c", source, user=STRANGER)
    assert not shows_secret(session, roots)


@needs_x86
@pytest.mark.parametrize("user", [0, STRANGER])
def test_a_jitdump_answers_for_its_user(session, work, user):
    jit = build(work / "jit", "jit.c")
    write_secret(work / "script.js")
    (work / "own").mkdir()
    os.chown(work / "own", user, user)
    session.start(f"--image={jit}")
    run(jit, "dump", user=user, cwd="own")
    done = session.annotate("--source", "--assembly", "-i", "jit first")
    assert (SECRET in done.out) == (not user) and ("is not shown" in done.err) == bool(user)


def packed_bytes(session, *flags):
    shutil.rmtree("packed", ignore_errors=True)
    session.tool("oparchive", "-o", "packed", *flags)
    return b"".join(path.read_bytes() for path in Path("packed").rglob("*") if path.is_file())


def test_a_debug_link_reaches_no_closed_file(session, work):
    program = build(work / "own/program", "simple.c", f"-DHOT={SECRET}")
    (work / "closed").mkdir(0o700)
    debug = work / "closed/program.debug"
    run("objcopy", "--only-keep-debug", program, debug)
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", program)
    run("chown", "-R", str(STRANGER), "own")
    run("ln", "-s", debug, "own", user=STRANGER)
    session.operf(program)
    done = session.report("-l")
    assert SECRET not in done.out and "--image-path" in done.err and SECRET.encode() not in packed_bytes(session)
    assert SECRET not in session.report("-l", "--image-path=own").out
    assert SECRET in session.report("-l", "--image-path=closed").out
    assert SECRET in session.report("-l", f"--image-path=/proc/{os.getpid()}/cwd/closed").out
    debug.parent.chmod(0o755)
    assert SECRET in session.report("-l").out and SECRET.encode() in packed_bytes(session)


@needs("dwz")
def test_an_alternate_link_reaches_no_closed_file(session, work):
    (work / "closed").mkdir(0o700)
    (work / SECRET).mkdir()
    for name in ("program", "twin"):
        run("gcc", "-O2", "-gdwarf-4", f"-I{WORKLOADS}", "-xc", "-", "-o", work / name, cwd=SECRET,
            input=b'#line 1 "relative.c"\n' + (WORKLOADS / "simple.c").read_bytes())
    run("dwz", "-m", work / "closed/shared.debug", "program", "twin")
    os.chown("program", STRANGER, STRANGER)
    session.operf("./program")
    words = "-l", "--debug-info", "--long-filenames"
    assert SECRET not in session.report(*words).out and SECRET.encode() not in packed_bytes(session)
    (work / "closed").chmod(0o755)
    assert SECRET in session.report(*words).out


def test_a_split_file_is_not_read_from_a_closed_folder(session, work):
    (work / "closed").mkdir(0o700)
    source = f"static inline void {SECRET}(void) {{ for (volatile int i = 0; i < 90000000; i++); }}\n"
    run("gcc", "-O2", "-g", "-gsplit-dwarf", "-c", "-xc", "-", "-o", work / "closed/part.o",
        input=f"{source}int main(void) {{ {SECRET}(); }}".encode())
    run("gcc", "closed/part.o", "-o", "program")
    os.chown("program", STRANGER, STRANGER)
    session.operf("./program")
    assert SECRET not in session.report("-l", "--inlines").out
    (work / "closed").chmod(0o755)
    assert SECRET in session.report("-l", "--inlines").out
