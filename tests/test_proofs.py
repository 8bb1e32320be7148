"""The rules that opscope-cfi proves from instructions, against the compiler's own unwind information."""
import array
import collections
import io
import os
import re
import socket
import struct
from pathlib import Path

import pytest

from support import BUILD, needs, needs_x86, run, running

SPAN, STEP, PT_GNU_EH_FRAME = 512, 1, 0x6474e550
BY_RBP, FOLLOWS_FRAME_POINTER = 0x76, "frame pointer"
AT_ENTRY = [(0x77, 16)]  # The CFA is rsp plus 8, which is 16 in zigzag form.
PADS_WITH_INT3 = ["clang", "-ffunction-sections", "-fuse-ld=lld"]


def varint(stream):
    value = shift = 0
    while (byte := stream.read(1)[0]) & 0x80:
        value, shift = value | (byte & 0x7f) << shift, shift + 7
    return value | byte << shift


def decode_rule(stream, without_rule):
    """Returns the CFA's expression and the saved registers, `without_rule` for code that has none, or else None."""
    kind, steps, saved = stream.read(3)
    cfa = [(stream.read(1)[0], varint(stream)) for _ in range(steps)]
    places = {stream.read(1)[0]: (stream.read(1)[0], varint(stream)) for _ in range(saved)}
    return (cfa, places) if kind == STEP else None if kind else without_rule


def rules_of(path, offsets, without_rule=None):
    """Asks the helper, as librecord/unwind/rule.h describes."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    rules = {}
    with ours, theirs, open(path) as file, running(BUILD / "bin/opscope-cfi", stdin=theirs):
        theirs.close()
        assert ours.recv(1)
        for span in sorted({offset - offset % SPAN for offset in offsets}):
            ours.sendmsg([struct.pack("QIIQ248x", 1, 1, 1, span)],
                         [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", [file.fileno()]))])
            answer = io.BytesIO(ours.recv(1 << 17))
            varint(answer)
            rows = {}
            while start := answer.read(2):
                encoded = io.BytesIO(answer.read(varint(answer)))
                rows[int.from_bytes(start, "little") % SPAN] = decode_rule(encoded, without_rule)
            rule = None
            for at in range(SPAN):
                rules[span + at] = rule = rows.get(at, rule)
    return rules


def without_unwind_information(path, copy):
    data = bytearray(Path(path).read_bytes().replace(b".eh_frame", b".no_frame"))
    at = data.index(struct.pack("<I", PT_GNU_EH_FRAME), 52)
    data[at:at + 4] = bytes(4)
    copy.write_bytes(data)
    return copy


def compare(path, copy, objdump="objdump"):
    """Counts the instructions by how the proved rule compares. In these libraries an address is a file offset."""
    listing = run(objdump, "-d", "--no-show-raw-insn", "--section=.text", path).out
    lines = {int(address, 16): text for address, text in re.findall(r"^ *(\w+):\t(.*)", listing, re.M)
             if not re.search(r"nop|xchg +%ax,%ax", text)}
    known, proved = rules_of(path, lines), rules_of(without_unwind_information(path, copy), lines)
    verdicts = collections.defaultdict(list)
    for address, text in lines.items():
        if not known[address] or not proved[address]:
            verdict = "unproved" if known[address] else "unknown"
        elif [atom for atom, _ in known[address][0]] != [atom for atom, _ in proved[address][0]]:
            verdict = "by another register"
        else:
            verdict = "same" if known[address][0] == proved[address][0] else "wrong"
        verdicts[verdict].append((hex(address), text, known[address], proved[address]))
    return verdicts


@needs_x86
@pytest.mark.parametrize("library", ["libz.so.1", "libelf.so.1", "liblzma.so.5"])
def test_a_proved_rule_is_the_compilers(work, library):
    verdicts = compare(os.path.realpath(f"/usr/lib/x86_64-linux-gnu/{library}"), work / "bare.so")
    assert not verdicts["wrong"] and len(verdicts["same"]) > 3 * len(verdicts["unproved"]) > 0


@needs("clang")
@needs("ld.lld")
@needs_x86
@pytest.mark.parametrize("compiler", [PADS_WITH_INT3, [*PADS_WITH_INT3, "-momit-leaf-frame-pointer"], ["gcc"]],
                         ids=["int3", "int3 and frameless leaves", "nop"])
def test_a_large_program_with_frame_pointers(work, compiler):
    """The frame pointer is followed only where the compiler's own rule uses it, or the frame is just being pushed."""
    shapes = ["return other(x) + {n};", "return x * {n};", "return other(other(x) ^ {n});",
              "int y = other(x); return other(y + {n}) * y;"]
    source = "int other(int);\n" + "".join(f"static __attribute__((used)) int f{n}(int x) {{ {shapes[n % 4]} }}\n"
                                           .replace("{n}", str(n)) for n in range(10000))
    (work / "large.c").write_text(source)
    run(*compiler, "-O1", "-foptimize-sibling-calls", "-falign-functions=16", "-shared", "-fPIC", "-s",
        "-Wl,-z,separate-code", "-fno-omit-frame-pointer", "-o", work / "large.so", work / "large.c")
    listing = run("objdump", "-d", "--no-show-raw-insn", "--section=.text", work / "large.so").out
    lines = {int(address, 16): text for address, text in re.findall(r"^ *(\w+):\t(.*)", listing, re.M)[2000:6000]
             if not re.search(r"nop|xchg +%ax,%ax|int3", text)}
    known = rules_of(work / "large.so", lines)
    inferred = rules_of(without_unwind_information(work / "large.so", work / "bare.so"), lines, FOLLOWS_FRAME_POINTER)
    verdicts = collections.Counter(
        "cut" if not inferred[at] else
        known[at][0][0][0] == BY_RBP or "mov    %rsp,%rbp" in text if inferred[at] == FOLLOWS_FRAME_POINTER else
        known[at][0] == inferred[at][0] or known[at][0][0][0] == BY_RBP for at, text in lines.items())
    assert not verdicts[False] and verdicts[True] > 5 * verdicts["cut"], verdicts
    if compiler == PADS_WITH_INT3:
        assert sum(inferred[at] == FOLLOWS_FRAME_POINTER for at in lines) > len(lines) / 2


def section_offset(path, name):
    return int(re.findall(rf"\{name} +PROGBITS +\w+ (\w+)", run("readelf", "-SW", path).out)[0], 16)


ODD_LAYOUTS = r"""
void other(char *);
const unsigned char table[4096] = { [0 ... 4095] = 0xc3 }; /* Each byte is a "ret". */
void endless(void) { char room[64]; for (;;) other(room); } /* No rule can be proved without a return. */
"""
STUB = r'asm(".section .stubs, \"a\"; .fill 40, 1, 0xc3; stub: .cfi_startproc; jmp stub; .cfi_endproc; .text");'
SCRIPT = """PHDRS { text PT_LOAD FILEHDR PHDRS; data PT_LOAD; dynamic PT_DYNAMIC; }
SECTIONS { . = SIZEOF_HEADERS; .text : { *(.text*) } :text .rodata : { *(.rodata*) } .eh_frame : { *(.eh_frame) }
           .eh_frame_hdr : { *(.eh_frame_hdr) } . = ALIGN(4096); .dynamic : { *(.dynamic) } :data :dynamic
           .got.plt : { *(.got.plt) } :data }"""


@needs_x86
@pytest.mark.parametrize("flag", ["-Wl,-z,noseparate-code", "-Wl,-T,no-table.ld",
                                  pytest.param("-fuse-ld=gold", marks=needs("ld.gold")),
                                  pytest.param("-fuse-ld=lld", marks=needs("ld.lld"))])
def test_code_has_rules_and_constants_have_none_in_each_linkers_layout(work, flag):
    """gold puts the search table after .eh_frame, and lld's segments meet in the middle of a span."""
    is_lld = "lld" in flag  # It puts the stub before the search table, and then sorts that table wrongly.
    (work / "odd.c").write_text(ODD_LAYOUTS + ("" if is_lld else STUB))
    (work / "no-table.ld").write_text(SCRIPT)
    run("gcc", "-O2", "-shared", "-fPIC", "-nostartfiles", flag, "-o", "odd.so", "odd.c", cwd=work)
    listing = run("objdump", "-DF", work / "odd.so").out
    at = {name: int(offset, 16) for name, offset in re.findall(r"^\w+ <(\w+)> \(File Offset: (\w+)\)", listing, re.M)}
    code, table = [at["endless"], *([] if is_lld else [at["stub"]])], range(at["table"], at["table"] + 4096)
    assert at["endless"] % SPAN or not is_lld
    rules = rules_of(work / "odd.so", [*code, *table], FOLLOWS_FRAME_POINTER)
    assert all(rules[offset][0] == AT_ENTRY for offset in code)
    assert not any(rules[offset] for offset in table)


@needs_x86
def test_the_padding_after_a_short_function_is_not_decoded(work):
    """Decoding it would take in all the code around it, at 30 ms for each span."""
    (work / "short.s").write_text("".join(f".p2align 4\nf{n}: .cfi_startproc; ret; .cfi_endproc\n" for n in range(64)))
    run("gcc", "-shared", "-nostartfiles", "-s", "-o", work / "short.so", work / "short.s")
    start = section_offset(work / "short.so", ".text") + SPAN
    rules = rules_of(work / "short.so", [start], FOLLOWS_FRAME_POINTER)
    assert [offset for offset in range(7 * 16) if rules[start + offset]] == list(range(0, 7 * 16, 16))


@needs_x86
def test_a_proof_does_not_start_in_the_data_before_a_section():
    """The first instruction of .init is often sampled, because it takes the library's first page fault."""
    for library in ("libgmp.so.10", "libz.so.1", "libelf.so.1"):
        path = f"/usr/lib/x86_64-linux-gnu/{library}"
        start = section_offset(path, ".init")
        assert rules_of(path, [start])[start][0] == AT_ENTRY
