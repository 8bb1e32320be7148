"""Makes a perf recording with samples at chosen addresses, where a timer would rarely land."""
import itertools
import os
import re
import struct

from support import run

LOST, MMAP2, SAMPLE, ATTR = 2, 10, 9, 64
USER, WITH_BUILD_ID = 2, 1 << 14
IP_TID_TIME, SAMPLE_ID_ALL = 7, 1 << 18
PERIOD, BRANCH_STACK, ANY_BRANCH = 1 << 8, 1 << 11, 8
BY_FREQUENCY = 1 << 10


def record(kind, misc, body):
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


def recording(program, addresses, branches=(), periods=(), in_cycles=False, lost=0):
    """As perf record -o - would write it, with the program loaded at its own ELF addresses."""
    build_id = bytes.fromhex(re.findall(r"Build ID: (\w+)", run("readelf", "-n", program).out)[0])
    path = os.fsencode(program)
    path += b"\0" * (8 - len(path) % 8)
    fields = IP_TID_TIME | PERIOD * bool(periods) | BRANCH_STACK * bool(branches)
    attr = struct.pack("<IIQQQQQ24xQ", int(not in_cycles), 80, 0, 1000, fields, 0,
                       SAMPLE_ID_ALL | BY_FREQUENCY * bool(periods), ANY_BRANCH * bool(branches))
    stack = b"".join(struct.pack("<QQQ", *ends, 0) for ends in branches)
    stack = stack and struct.pack("<Q", len(branches)) + stack
    data = b"PERFILE2" + struct.pack("<Q", 16) + record(ATTR, 0, attr)
    for fields in re.findall(r"LOAD +(\w+) (\w+) \w+ (\w+) \w+ R E", run("readelf", "-lW", program).out):
        offset, start, size = (int(field, 16) for field in fields)
        body = struct.pack("<IIQQQI20sII", 7, 7, start, size, offset, len(build_id), build_id, 5, 2)
        data += record(MMAP2, USER | WITH_BUILD_ID, body + path + struct.pack("<IIQ", 7, 7, 1))
    if lost:
        data += record(LOST, 0, struct.pack("<QQIIQ", 0, lost, 7, 7, 1))
    weights = [struct.pack("<Q", period) for period in periods] or itertools.repeat(b"")
    return data + b"".join(record(SAMPLE, USER, struct.pack("<QIIQ", address, 7, 7, 2) + weight + stack)
                           for address, weight in zip(addresses, weights))
