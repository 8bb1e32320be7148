"""Replays a real recording as a precise event would have written it: each address lags its registers."""
import random
import struct
import subprocess

import pytest

from support import build, needs, needs_x86, run
from synthetic import ATTR, SAMPLE, record

pytestmark = [needs("perf"), needs_x86]
FIXED_FIELDS = 0b1_0000_0011_1100_1111  # The bits of the one-word fields that come before the call chain.
IDENTIFIER, USER_PART, REGISTERS_BEFORE_IP = 1 << 16, 2**64 - 512, 8


def records(data):
    at = 16
    while at < len(data):
        kind, misc, size = struct.unpack_from("<IHH", data, at)
        yield kind, misc, bytearray(data[at + 8:at + size])
        at += size


def with_skid(data, is_small, among_registers):
    """Gives each sample another's address, and a call chain that starts where the interrupt came."""
    fields = next(struct.unpack_from("<Q", body, 24)[0] for kind, _, body in records(data) if kind == ATTR)
    ip_at, chain_at = 8 * bool(fields & IDENTIFIER), 8 * bin(fields & FIXED_FIELDS).count("1")
    seen = sorted({struct.unpack_from("<Q", body, ip_at)[0] for kind, _, body in records(data) if kind == SAMPLE})
    choose, parts = random.Random(1).choice, [data[:16]]
    for kind, misc, body in records(data):
        if kind == SAMPLE:
            interrupted = struct.unpack_from("<Q", body, ip_at)[0]
            earlier = choose([address for address in seen if not is_small or abs(address - interrupted) < 24])
            chain_end = chain_at + 8 + 8 * struct.unpack_from("<Q", body, chain_at)[0]
            for at in [ip_at] + [chain_end + 8 + 8 * REGISTERS_BEFORE_IP] * among_registers:
                struct.pack_into("<Q", body, at, earlier)
            body[chain_at:chain_end] = struct.pack("<QQQ", 2, USER_PART, interrupted)
        parts.append(record(kind, misc, body))
    return b"".join(parts)


@pytest.mark.parametrize("among_registers", [True, False], ids=["among the registers", "alone"])
@pytest.mark.parametrize("is_small", [True, False], ids=["small", "large"])
def test_skid_cuts_no_stack_and_makes_no_false_caller(session, work, is_small, among_registers):
    program = build(work / "stacks", "stacks.c", "-fomit-frame-pointer")
    data = subprocess.run(["perf", "record", "-N", "-e", "cpu-clock:u", "-c", "200000", "--call-graph=dwarf,16384",
                           "-o-", program, "prologue"], capture_output=True, check=True).stdout
    found = []
    for version in (data, with_skid(data, is_small, among_registers)):
        (work / "perf.data").write_bytes(version)
        run("opimport", f"--session-dir={session.path}", work / "perf.data")
        found.append(session.stacks())
    true, skidded = found
    paths = {stack[:length] for stack in true for length in range(1, len(stack) + 1)}
    assert sum(skidded.values()) == sum(true.values()) > 1000
    assert set(skidded) <= paths
    assert sum(count for stack, count in skidded.items() if "[truncated]" in stack) <= sum(
        count for stack, count in true.items() if "[truncated]" in stack)
