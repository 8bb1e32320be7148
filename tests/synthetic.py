"""Makes a perf recording with samples at chosen addresses, where a timer would rarely land."""
import os
import re
import struct

from support import run

MMAP2, SAMPLE, ATTR = 10, 9, 64
USER, WITH_BUILD_ID = 2, 1 << 14
IP_TID_TIME, SAMPLE_ID_ALL = 7, 1 << 18
BRANCH_STACK, ANY_BRANCH = 1 << 11, 8


def record(kind, misc, body):
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


def recording(program, addresses, branches=()):
    """As perf record -o - would write it, with the program loaded at its own ELF addresses."""
    build_id = bytes.fromhex(re.findall(r"Build ID: (\w+)", run("readelf", "-n", program).out)[0])
    path = os.fsencode(program)
    path += b"\0" * (8 - len(path) % 8)
    attr = struct.pack("<IIQQQQQ24xQ", 1, 80, 0, 1000, IP_TID_TIME | BRANCH_STACK * bool(branches), 0, SAMPLE_ID_ALL,
                       ANY_BRANCH * bool(branches))
    stack = b"".join(struct.pack("<QQQ", *ends, 0) for ends in branches)
    stack = stack and struct.pack("<Q", len(branches)) + stack
    data = b"PERFILE2" + struct.pack("<Q", 16) + record(ATTR, 0, attr)
    for fields in re.findall(r"LOAD +(\w+) (\w+) \w+ (\w+) \w+ R E", run("readelf", "-lW", program).out):
        offset, start, size = (int(field, 16) for field in fields)
        body = struct.pack("<IIQQQI20sII", 7, 7, start, size, offset, len(build_id), build_id, 5, 2)
        data += record(MMAP2, USER | WITH_BUILD_ID, body + path + struct.pack("<IIQ", 7, 7, 1))
    return data + b"".join(record(SAMPLE, USER, struct.pack("<QIIQ", address, 7, 7, 2) + stack)
                           for address in addresses)
