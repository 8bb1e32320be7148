"""make install, and the manual."""
import re
import tarfile

import pytest

from support import BUILD, ROOT, run

TOOLS = sorted(page.stem for page in (ROOT / "doc/man").glob("*.1"))


def test_install_and_uninstall(work):
    make = ["make", "-s", "-C", BUILD.parent, f"DESTDIR={work}/stage area", "prefix=/opt/scope"]
    run(*make, "install")
    (work / "stage area").rename(work / "moved")
    programs = work / "moved/opt/scope/bin"
    run(programs / "operf", "-g", BUILD / "examples/fft", "0.3", env={"PATH": "/nowhere"})
    assert re.search(r"_start;.*;main;butterflies", run(programs / "opreport", "--format=folded").out)
    assert "opscope" in run(programs / "opcontrol", "--version").out
    assert (work / "moved/opt/scope/share/man/man1/opcontrol.1").exists()
    (work / "moved").rename(work / "stage area")
    run(*make, "uninstall")
    assert [path for path in (work / "stage area").rglob("*") if not path.is_dir()] == []


def test_a_private_installation_stays_under_its_prefix(work):
    planned = run("make", "-n", "-C", BUILD.parent, f"prefix={work}", "install").out
    assert f"{work}/share/doc/opscope/opscope.conf" in planned and "/etc/" not in planned


def test_the_tarball_has_every_file():
    run("make", "-s", "-C", BUILD.parent, "dist")
    with tarfile.open(max(BUILD.glob("opscope-*.tar.gz"))) as tarball:
        packed = {name.partition("/")[2] for name in tarball.getnames()}
    assert "configure" in packed and set(run("git", "-C", ROOT, "ls-files", status=None).out.splitlines()) <= packed


@pytest.mark.parametrize("tool", TOOLS)
def test_help_is_short_and_the_manual_has_every_flag(tool):
    text = run(tool, "--help").out
    manual = (ROOT / f"doc/man/{tool}.1").read_text().replace("\\-", "-")
    assert len(text.splitlines()) < 66 and "\nExamples:\n" in text
    flags = set(re.findall(r"^  ... (--[a-z-]+)", text, re.M)) - {"--help", "--usage", "--version"}
    assert flags and [flag for flag in flags if flag not in manual] == []
