"""Annotation beside perf annotate, and how each format grows with the number of rows."""
import random
import re
import struct
from pathlib import Path

from harness import footprint, measure, output, perf, show, show_ratio, tool
from names import record_python

FORMATS: "dict[str, list[str]]" = {
    "text": ["-l"], "xml": ["-d"], "csv": ["-l"], "json": ["-l"], "folded": [], "pprof": [], "callgrind": []}
USUAL_STACKS = 50000


def made_up_recording(path: Path, image: Path, stacks: int) -> None:
    """Distinct call chains of 12 frames through the image's code, as perf record -g -o - writes them."""
    def record(kind: int, misc: int, body: bytes) -> bytes:
        return struct.pack("<IHH", kind, misc, 8 + len(body)) + body

    headers = output(["readelf", "-lnW", image])
    build_id = bytes.fromhex(re.findall(r"Build ID: (\w+)", headers)[0])
    offset, start, size = (int(x, 16) for x in re.findall(r"LOAD +(\w+) (\w+) \w+ (\w+) \w+ R E", headers)[0])
    generator = random.Random(1)
    places = [start + generator.randrange(size) for _ in range(20000)]
    name = bytes(image).ljust(len(bytes(image)) // 8 * 8 + 8, b"\0")
    mapping = struct.pack("<IIQQQI20sII", 7, 7, start, size, offset, len(build_id), build_id, 5, 2)
    with path.open("wb") as out:
        out.write(b"PERFILE2" + struct.pack("<Q", 16))
        out.write(record(64, 0, struct.pack("<IIQQQ", 1, 64, 0, 1000, 0x23).ljust(64, b"\0")))
        out.write(record(10, 2 | 1 << 14, mapping + name))
        for _ in range(stacks):
            chain = [*generator.choices(places, k=3), *places[:9]]
            out.write(record(9, 2, struct.pack("<QIIQ12Q", chain[0], 7, 7, 12, *chain)))


def run(work: Path) -> None:
    data, flag, image = record_python(work)
    hottest = output([tool("opreport"), flag, "-ln", image]).split("\n")[0].split()[-1]
    ours = measure([tool("opannotate"), flag, "--assembly", "-i", hottest, image], 5)
    peer = measure(perf(work, "annotate", "--stdio", "-i", data, "-s", hottest), 3)
    show_ratio("opannotate --assembly, hottest function", ours.wall, peer.wall, "s", 5)

    for times in (1, 10):
        made_up_recording(work / "rows.data", image, times * USUAL_STACKS)
        measure([tool("opimport"), f"--session-dir={work}/rows{times}", work / "rows.data"])
    for name, flags in FORMATS.items():
        small, large = (footprint([tool("opreport"), f"--session-dir={work}/rows{times}", f"--format={name}", *flags],
                                  3) for times in (1, 10))
        slower, larger = large.wall / small.wall, large.peak_kb / small.peak_kb
        show(f"{name}, ten times the rows", f"{slower:.1f} times the time, {larger:.1f} the memory",
             "10 and 10", slower <= 10 and larger <= 10)
