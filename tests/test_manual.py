"""The manual's examples, run as they are printed, and its links."""
import os
import re
import shutil
import time

import pytest

from support import BUILD, ROOT, SUDOER, needs_root, run

AS_USER = f"env -u SUDO_UID -u SUDO_GID setpriv --reuid={SUDOER} --regid={SUDOER} --clear-groups"
PAGES = [ROOT / "README.md", *sorted((ROOT / "doc").glob("*.md"))]


def examples(page):
    """Those in scripts/ are left out: one of them is running this."""
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text(), re.S)
    return [line for block in blocks for line in block.splitlines() if line and not line.startswith("scripts/")]


def follow(machine, work, page):
    """Runs each line at 03:01 on a machine of its own, and returns what each printed."""
    shutil.copy(ROOT / "doc/examples/bank.c", work)
    (work / "Makefile").write_text("bank: bank.c; $(CC) -O2 -g -pthread $< -o $@\n")
    run("make", "-s")
    (work / "bank").rename("server")
    shutil.chown(work, SUDOER)
    east = (181 - int(time.time()) // 60) % 1440
    environment = {"TZ": f"ZZZ-{east // 60}:{east % 60:02}", "SUDO_UID": str(SUDOER), "SUDO_GID": str(SUDOER)}
    said = {}
    for line in examples(page):
        if "systemctl enable" in line or (re.search("--history|opwhy", line) and not machine.service):
            machine.start_service()
            run(BUILD / "examples/fft", "0.5")
        if "systemctl" not in line:
            typed = line.replace("optop", "optop --count=1 --delay=0.5")
            typed = " && ".join(part[5:] if part.startswith("sudo ") else f"{AS_USER} {part}"
                                for part in typed.split(" && "))
            said[line] = machine.run("sh", "-ec", typed, env=environment).out
    return lambda words: next(out for line, out in said.items() if words in line)


@needs_root
def test_the_readme(machine, work):
    said = follow(machine, work, "README.md")
    assert "butterflies" in said("--symbols --since=03:00") and "check_signature" in said("opreport --symbols  ")
    assert "check_signature total:" in said("opannotate") and "ledger_lock" in said("optrace")


@needs_root
def test_the_tutorial(machine, work):
    said = follow(machine, work, "doc/tutorial.md")
    assert float(re.search(r"^\d+ +([\d.]+) .*check_signature", said("opreport --symbols"), re.M)[1]) > 75
    assert re.search(r"ledger_lock.*teller", said("optrace --report"), re.S)
    assert re.search(r"\+\d.*count_notes", said("session:previous"))
    assert "check_signature" in (work / "bank.html").read_text() and "check_signature" in said("mark:rush")


@needs_root
def test_the_guides(machine, work):
    run("gcc", "-O2", "-g", ROOT / "doc/examples/cache.c", "-o", "cache")
    said = follow(machine, work, "doc/guides.md")
    assert "fft" in said("--timeline") and re.search(r"teller\n.*check_signature", said("--tree --threshold=5 --since"))
    assert "check_signature" in said("until:mark") and "held by" in said("optrace")
    assert "cache" in said("--sort=peak") and "cache_result" in said("event:memory")
    assert "cc1" in said("make -j8") and "check_signature" in run("opreport", "-l", "archive:incident").out


@needs_root
def test_opwhy_says_how_to_start_the_service(machine):
    assert "systemctl enable --now opscope" in machine.run("opwhy", status=None).err


def test_one_idea_has_one_flag(recorded, work):
    recorded.tool("opgprof", "--output-file=profile", recorded.program)
    recorded.tool("oparchive", "--output-dir=archive")
    recorded.tool("opannotate", "--source", "--output-directory=source", recorded.program)
    run("ocount", "-o", "counts", f"--pid={os.getpid()}", "--event=task-clock", "--time-interval=100:1")
    assert {path.name for path in work.iterdir()} == {"profile", "archive", "source", "counts"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]+)#?([^)]*)\)", page.read_text()):
        assert (page.parent / path).exists()
        headings = re.findall(r"^#+ (.*)", (page.parent / path).read_text(), re.M) if anchor else [""]
        assert anchor in [re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings]
    assert page.name == "README.md" or f"(doc/{page.name})" in (ROOT / "README.md").read_text()
