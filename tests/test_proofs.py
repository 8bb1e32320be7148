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

from support import BUILD, needs_x86, run, running

SPAN, STEP, PT_GNU_EH_FRAME = 512, 1, 0x6474e550


def varint(stream):
    value = shift = 0
    while (byte := stream.read(1)[0]) & 0x80:
        value, shift = value | (byte & 0x7f) << shift, shift + 7
    return value | byte << shift


def decode_rule(stream):
    """Returns the CFA's expression and the saved registers, or None if the rule is no ordinary step."""
    kind, steps, saved = stream.read(3)
    cfa = [(stream.read(1)[0], varint(stream)) for _ in range(steps)]
    places = {stream.read(1)[0]: (stream.read(1)[0], varint(stream)) for _ in range(saved)}
    return (cfa, places) if kind == STEP else None


def rules_of(path, offsets):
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
                rows[int.from_bytes(start, "little") % SPAN] = decode_rule(io.BytesIO(answer.read(varint(answer))))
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
