"""The service: its unit, its configuration file, its own directory, and the Debian package."""
import os
import re
import shutil

import pytest

from support import BUILD, ROOT, STRANGER, build, needs, needs_root, refused, run

pytestmark = needs_root
HISTORY = "/var/lib/opscope-history"
UNIT = (ROOT / "packaging/opscope.service.in").read_text()


def unit_values(key):
    return " ".join(re.findall(rf"^{key}=(.*)", UNIT, re.M)).split()


def test_a_one_off_recording_runs_beside_the_service(machine, work):
    program = build(work / "simple", "simple.c")
    refused(machine.run("opreport", "--history", status=1), "systemctl enable")
    machine.start_service()
    status = machine.run("opctl", "--history", "--status").out
    assert "Frequency: 49\n" in status and "Call-graph depth: 256\n" in status
    machine.run("opctl", "--history", "--mark=job")
    run(program, "1")
    fallen_back = machine.run("opreport", "--format=folded", "--since=mark:job", program)
    assert f"Using {HISTORY}/samples/" in fallen_back.err and re.search(r"_start;.*;main;hot ", fallen_back.out)

    refused(machine.run("opctl", "--mark=x", status=1), "--history")
    machine.run("opctl", "--start")
    run(program)
    assert "Using /var/lib/opscope/samples/" in machine.run("opreport").err
    assert machine.run("opreport", "--sessions").out.count("\ncurrent ") == 2
    for action in ("--shutdown", "--reset"):
        machine.run("opctl", action)
    assert f"Using {HISTORY}/samples/" in machine.run("opreport").err
    assert "Span: " in machine.run("opreport", "--history", "--until=mark:job", "--timeline").out
    assert "hot total:" in machine.run("opannotate", "--history", "--source", program).out
    machine.run("opgprof", "--history", program)
    machine.run("oparchive", "--history", "-o", "packed", program)
    for command in (["operf", "--history", "true"], ["opimport", f"--session-dir={HISTORY}/", "-"]):
        refused(machine.run(*command, status=1), "only the service")
    machine.path("/etc/opscope.conf").write_text("retain = 3d")
    assert "settings that it started with" in machine.run("opctl", "--history", "--status").out
    refused(machine.run("opctl", "--history", "--frequency=5", status=1), "/etc/opscope.conf")
    refused(machine.run("setpriv", f"--reuid={STRANGER}", "opreport", "--history", status=1), "read-group")
    machine.stop_service()
    machine.run("opctl", "--history", "--verify")


@pytest.mark.parametrize("text", [
    "frequency=97\nmax-size=200M\n",
    "\ufeff# comment\r\n\r\n  Frequency\t= 97 \r\nMAX-SIZE = 200 mb\r\n",
    "# comment\rfrequency = \"97\"  # a second\rmax_size = 200MiB # of disk",
    "; comment\n--frequency\u00a0=\u00a097\nMax Size='200M'\nread-group = None\ncallgraph = default\n",
])
def test_the_configuration_as_people_write_it(machine, text):
    machine.path("/etc/opscope.conf").write_bytes(text.encode())
    status = machine.run("opctl", "--history", "--status").out
    assert "Frequency: 97\n" in status and "max-size 200.0 MB" in status and "depth: 256\n" in status


@pytest.mark.parametrize("line, phrase", [("retian = 3d", "the nearest is 'retain'"), ("retain 3d", "KEY=VALUE"),
                                          ("retain = long", "does not take"), ("event = nonsense", "nonsense")])
def test_a_wrong_line_is_named(machine, line, phrase):
    machine.path("/etc/opscope.conf").write_text(f"# comment\r\nwindow = 5\r\n{line}\r\n")
    refused(machine.run("opscoped", "--history", status=1), "/etc/opscope.conf: line 3: ", phrase)


def test_the_comments_show_the_defaults(machine):
    def settings():
        return re.findall(r"^(?:Frequency|Call-graph|Limits|Read).*", machine.run("opctl", "--history", "--status").out,
                          re.M)

    defaults = settings()
    text = re.sub(r"^#(\S+ = )", r"\1", (ROOT / "packaging/opscope.conf").read_text(), flags=re.M)
    machine.path("/etc/opscope.conf").write_text(text)
    assert "\nretain = " in text and settings() == defaults


def allowed_calls(group):
    listed = run("systemd-analyze", "syscall-filter", group).out.splitlines()[1:] if group[0] == "@" else []
    names = [line.strip() for line in listed if line.strip() and "#" not in line]
    return {group}.union(*map(allowed_calls, names))


@needs("systemd-analyze", "strace")
def test_the_daemon_works_within_the_units_limits(machine, work):
    """As systemd would confine it, as far as that can be done without systemd."""
    program = build(work / "closed/simple", "simple.c")
    shutil.chown(program.parent, STRANGER)
    program.parent.chmod(0o700)
    machine.path("/etc/opscope.conf").write_text("frequency=499\nwindow=1\nretain=8s\nread-group=61003\n")
    capabilities = ",".join("+" + name[4:].lower() for name in unit_values("CapabilityBoundingSet"))
    confine = (f"mkdir -m 700 {HISTORY} && mount --bind {HISTORY} {HISTORY} && "
               'for top in / /etc /usr /var; do mount -o remount,bind,ro $top; done; umask 077; exec "$@"')
    machine.start_service("strace", "-f", "-D", "-o", work / "calls", "unshare", "-mni", "sh", "-c", confine, "sh",
                          "setpriv", "--no-new-privs", f"--bounding-set=-all,{capabilities}")
    run(program, "1.5", user=STRANGER)
    program.unlink()
    out = machine.run("opreport", "--history", "--format=folded").out
    assert re.search(r"simple;_start;.*;main;hot ", out)
    assert "do_syscall_64" in out or "el0_svc" in out
    machine.stop_service()
    made = set(re.findall(r"^\d+ +(\w+)\(", (work / "calls").read_text().split('/opscoped", ["opscoped"')[-1], re.M))
    # Some calls are made only on some machines, and libc has no function for those.
    sources = [path for folder in ("libpmu", "librecord", "libutil") for path in (ROOT / folder).rglob("*.c")
               if path.name != "tracepoint.c"]  # it mounts tracefs, which systemd has done
    rare = {name for path in sources for name in re.findall(r"SYS_([a-z_0-9]+)", path.read_text())}
    assert "perf_event_open" in made and "bpf" in rare
    allowed, denied = (set().union(*map(allowed_calls, groups.split()))
                       for groups in " ".join(unit_values("SystemCallFilter")).split("~"))
    assert made | rare <= allowed - denied


@needs("dpkg-buildpackage", "dh", "lintian", "systemd-analyze")
def test_the_package(machine, work):
    # Compressing the debug symbols would take longer than all the rest.
    run("make", "-s", "-C", BUILD.parent, "deb", env={"DEB_BUILD_OPTIONS": "noautodbgsym"}, timeout=300)
    package, = (BUILD / "deb").glob("opscope_*.deb")
    assert not re.search(r"^E:", run("lintian", "--allow-root", package).out, re.M)
    contents = run("dpkg-deb", "--contents", package).out
    assert [page.name for page in (ROOT / "doc").glob("*.md") if f"/{page.name}" not in contents] == []
    fields = run("dpkg-deb", "--field", package).out
    assert re.search(r"^Built-Using: .*binutils \(= ", fields, re.M) and "libbinutils" not in fields
    path = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}
    machine.run("dpkg", "--install", package, env=path)
    verified = machine.run("systemd-analyze", "verify", "opscope.service", "opscope-summary.timer")
    assert verified.out + verified.err == ""
    assert machine.path("/etc/systemd/system/multi-user.target.wants/opscope.service").is_symlink()
    assert len(list(machine.path("/etc/systemd/system").glob("*.wants/opscope*"))) == 1
    assert "/etc/opscope.conf" in machine.run("dpkg-query", "-Wf${Conffiles}", "opscope").out

    for words in (["--init"], ["--no-vmlinux"], ["--event=SPU_CYCLES:100000"], ["--start"]):
        machine.run("opcontrol", *words, env=path)
    run(build(work / "simple", "simple.c"))
    machine.run("opcontrol", "--shutdown", env=path)
    assert re.search(r" simple +hot\n| hot\n", machine.run("opreport", "--symbols", "cpu:all", env=path).out)
    assert "hot total:" in machine.run("opannotate", "--source", "./simple", env=path).out
    machine.start_service("env", "PATH=/usr/bin")
    machine.stop_service()

    machine.run("dpkg", "--purge", "opscope", env=path)
    left = [str(path) for top in ("/etc", "/usr/bin", "/usr/lib/systemd", "/var/lib")
            for path in machine.path(top).rglob("*opscope*")]
    assert left == [] and not os.path.exists(machine.path("/usr/bin/opreport"))
