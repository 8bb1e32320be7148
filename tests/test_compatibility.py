"""Stored sessions give the reports that the release which wrote them gave. See sessions/README.md."""
import csv
import difflib
import gzip
import json
import platform
import re
import shlex
import tarfile

import pytest

from support import ROOT, run

STORED = ROOT / "tests/sessions/format-1-reports.tar.xz"
SESSIONS = ("flat", "stacks", "threads", "jit", "daemon", "off-cpu", "off-cpu-user", "data", "data-stacks",
            "data-latency", "coarse-stacks", "coarse-off-cpu", "coarse-data", "coarse-data-stacks", "killed-off-cpu",
            "archive", "trace", "killed-trace")
# Later releases have added these to the outputs, as doc/compatibility.md allows.
ADDITIONS = (r" microseconds(?=\) are cut)", r'(?m)^ +"(longest_from_ns|longest_tid|holders)": (\d+|\[\]),\n',
             r' longest_from_ns="\d+" longest_tid="\d+"')


def without_additions(text):
    for addition in ADDITIONS:
        text = re.sub(addition, "", text)
    return text


def pprof_text(data):
    """A note is in the table of strings, after its length."""
    def shorten(match):
        note = without_additions(match[1].decode()).encode()
        return bytes([0x32, len(note)]) + note

    return re.sub(rb"(?s)\x32.(note: [\d.]+% of the stacks[^:]*:)", shorten, gzip.decompress(data)).hex("\n", -32)


def outcome(command, folder):
    """Runs a command in the folder that holds the sessions. The result has nothing in it that depends on the folder."""
    done = run(*shlex.split(command), cwd=folder, status=None, env={"TZ": "UTC", "LC_ALL": "C.UTF-8"})
    out = pprof_text(done.stdout) if done.stdout.startswith(b"\x1f\x8b") else without_additions(done.out)
    out = re.sub(r"(?m)^creator: opscope .*", "creator: opscope VERSION", out)
    if "--sessions" in command:  # the space that a file takes depends on the file system
        out = re.sub(r'(?<="bytes": )\d+', "0", out)
    return {"status": done.returncode, "stdout": out.replace(str(folder), "FOLDER"),
            "stderr": without_additions(done.err).replace(str(folder), "FOLDER")}


def differences(command, expected, found):
    for part in expected:
        if expected[part] != found[part]:
            lines = difflib.unified_diff(str(expected[part]).split("\n"), str(found[part]).split("\n"),
                                         "stored", "now", lineterm="", n=1)
            yield "\n".join([f"$ {command}  # {part}", *list(lines)[:30]])


def unpack(folder):
    run("tar", "-xf", STORED, "--no-same-owner", "-C", folder)
    return folder.resolve()


def manifest(folder, name):
    """Maps each command to its stored outcome."""
    return json.loads((folder / f"expected/{name}.json").read_text())


def expect_outcomes(folder, outcomes):
    assert outcomes
    wrong = [text for command, expected in outcomes.items()
             for text in differences(command, expected, outcome(command, folder))]
    if wrong:
        pytest.fail(f"{len(wrong)} differences in {len(outcomes)} commands:\n" + "\n\n".join(wrong), pytrace=False)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    return unpack(tmp_path_factory.mktemp("stored"))


def test_every_stored_session_is_tested():
    with tarfile.open(STORED) as archive:
        manifests = {path for path in archive.getnames() if path.startswith("expected/")}
    assert manifests == {f"expected/{name}.json" for name in SESSIONS}


@pytest.mark.parametrize("name", SESSIONS)
def test_reports(stored, name):
    expect_outcomes(stored, {command: expected for command, expected in manifest(stored, name).items()
                             if "--assembly" not in command})


def holds(found, expected):
    """A later release may add members to an object."""
    if isinstance(expected, dict):
        return all(key in found and holds(found[key], value) for key, value in expected.items())
    if isinstance(expected, list):
        return len(found) == len(expected) and all(map(holds, found, expected))
    return found == expected


def expect_reports(outputs, folder, more=""):
    """A later release may add columns at the end."""
    for command, output in outputs.items():
        text = outcome(command + more, folder)["stdout"]
        if "--format=json" in command:
            assert holds(json.loads(text), json.loads(output)), command
            continue
        expected, found = (list(csv.reader(one.splitlines())) for one in (output, text))
        assert len(expected) > 1 and [row[:len(expected[0])] for row in found] == expected, command


@pytest.mark.parametrize("name, sign", [("format-2", "[skipped]"), ("format-2-parts", "<genexpr>")])
def test_sessions_of_format_2_open_whole(work, name, sign):
    run("tar", "-xf", ROOT / f"tests/sessions/{name}.tar.xz", "--no-same-owner", "-C", work)
    outputs = json.loads((work / "expected.json").read_text())
    assert sign in "".join(outputs.values())
    expect_reports(outputs, work)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="libopcodes may lack the sessions' x86-64 instructions")
def test_disassembly(stored):
    expect_outcomes(stored, {command: expected for name in SESSIONS
                             for command, expected in manifest(stored, name).items() if "--assembly" in command})


@pytest.mark.parametrize("name", [name for name in SESSIONS if name != "archive" and "trace" not in name])
def test_a_new_archive_of_an_old_session_gives_the_same_tables(stored, name, work):
    run("oparchive", f"--session-dir={stored / name}", "-o", work / "packed")
    tables = {command: expected["stdout"] for command, expected in manifest(stored, name).items()
              if "--format=csv" in command and not re.search("session:|--sessions", command)}
    assert tables
    for command, expected in tables.items():
        assert outcome(command.replace(f"--session-dir={name}", "archive:packed"), work)["stdout"] == expected, command
