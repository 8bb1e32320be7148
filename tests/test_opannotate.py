"""opannotate's listings."""
import re
import xml.etree.ElementTree as ElementTree
from pathlib import Path

import pytest

from support import ROOT, WORKLOADS, build, needs, needs_root, needs_x86, refused, run

MERGED = "--merge=cpu,tgid"


def margin_total(text):
    return sum(int(count) for count in re.findall(r"^ *(\d+) +[\d.e-]+ :", text, re.M))


def test_source_covers_every_image_hottest_first(recorded):
    done = recorded.annotate("--source", MERGED)
    files = re.findall(r'Total samples for file : "(.*)"', done.out)
    assert files[0].endswith("split.c") and any(file.endswith("simple.c") for file in files[1:])
    assert f" /* sixty total: {recorded.counts()['sixty']:6} " in done.out


@needs("objdump")
def test_assembly_equals_objdump(recorded):
    text = recorded.annotate("-a", MERGED, "-i", "sixty").out
    theirs = run("objdump", "--no-show-raw-insn", "--disassemble=sixty", recorded.program).out
    pattern = r" ([0-9a-f]+):\t(.*?) *$"
    assert re.findall(pattern, text, re.M) == re.findall(pattern, theirs, re.M)
    assert margin_total(text) == recorded.counts()["sixty"] and text.count(">: /* ") == 1


def test_interleaved_and_context(recorded):
    whole = recorded.annotate("-sa", MERGED, "-i", "sixty").out
    assert re.search(r"HOT LINE \*/\n.*:\t", whole)
    for flag in ("-s", "-a"):
        brief = recorded.annotate(flag, MERGED, "-i", "sixty", "--context=0").out
        assert margin_total(brief) == margin_total(whole) and ":...\n" in brief
    assert "#include" not in brief


@needs_x86
def test_disassembler_options(recorded):
    assert "%" not in recorded.annotate("-a", "-i", "ten", "--objdump-params=-M intel").out
    assert "'--wide' is ignored" in recorded.annotate("-a", "--objdump-params=--wide").err


@pytest.mark.parametrize("flag,wanted", [
    (f"--include-file={WORKLOADS}/split.c", ["split.c"]), ("--include-file=workloads/simple.*", ["simple.c"]),
    ("--exclude-file=split.c,*.h", ["simple.c"])])
def test_file_filters(recorded, flag, wanted):
    files = re.findall(r'for file : "(.*)"', recorded.annotate("-s", flag, "-i", "sixty,thirty").out)
    assert [Path(file).name for file in files] == wanted


@needs("xmllint")
@pytest.mark.parametrize("flags,path", [("-s", "file/line"), ("-sa --context=1", "function/instruction")])
def test_xml(recorded, flags, path):
    text = recorded.annotate("--xml", "-i", "sixty", *flags.split()).stdout
    run("xmllint", "--noout", "--schema", ROOT / "doc/opannotate.xsd", "-", input=text)
    counts = ElementTree.fromstring(text).findall(f"{path}/count")
    assert sum(int(count.get("samples")) for count in counts) == recorded.counts()["sixty"]


def test_output_dir_stays_inside_and_spares_sources(session, work):
    source = work / "a/own.c"
    source.parent.mkdir()
    original = (WORKLOADS / "simple.c").read_text()
    source.write_text(original)
    session.operf(build(work / "own", source, f"-fdebug-prefix-map={source.parent}=/gone/../../../.."))
    for _ in range(2):
        session.annotate("-s", "-i", "hot", "--search-dirs=a", "--output-dir=out/deep")
    written, = (path for path in Path("out").rglob("*") if path.is_file())
    assert written.parts[1] == "deep" and "hot total:" in written.read_text()

    session.operf(build(work / "own", source))
    refused(session.annotate("-s", "-i", "hot", "-o", "/", status=1), "no annotation")
    assert source.read_text() == original


@needs_root
@needs_x86
def test_the_kernel_given_a_vmlinux(session, work):
    """The stand-in for a vmlinux has the running kernel's build ID, and no-ops for its text."""
    notes = Path("/sys/kernel/notes").read_bytes()
    build_id = notes.split(b"\x14\0\0\0\x03\0\0\0GNU\0")[1][:20].hex()
    (work / "k.s").write_text('.globl _text\n.file 1 "k.s"\n.loc 1 7\n_text: nop\n.skip 0x2800000, 0x90\n')
    run("gcc", "-nostdlib", "-static", f"-Wl,--build-id=0x{build_id},-e_text", "k.s", "-o", "vmlinux")
    program = build(work / "calls", "calls.c")
    session.operf(program, "kernel")
    name = session.counts().most_common(1)[0][0]
    refused(session.annotate("-a", "-i", name, status=1), "--vmlinux")
    session.operf("--vmlinux=vmlinux", program, "kernel")
    text = session.annotate("-a", "-i", name).out
    assert margin_total(text) == session.counts()[name] and f" <{name}>:" in text and ":\tnop\n" in text
    session.operf(program, "kernel")
    session.operf("--append", "--vmlinux=vmlinux", program, "kernel")
    assert re.search(rf" k.s:7 .* {name}$", session.report("--symbols", "--debug-info").out, re.M)


@pytest.mark.parametrize("args,phrase", [([], "--source"), (["-a", "-o", "x"], "--output-dir"),
                                         (["-s", "-b", "x"], "--search-dirs"), (["-st100", MERGED], "threshold"),
                                         (["-s", "--include-file=none"], "leave no file")])
def test_bad_requests(recorded, args, phrase):
    refused(recorded.annotate(*args, status=1), phrase)
