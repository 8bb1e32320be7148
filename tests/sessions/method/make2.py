"""Makes format-2.tar.xz. It needs root and x86-64, and OPSCOPE_BUILD must name a build with the tests' programs.

    PYTHONPATH=tests unshare --mount --uts python3 -B tests/sessions/method/make2.py OUTPUT.tar.xz
"""
import json
import os
import sys
from pathlib import Path

from record import ALPHA, BETA, at_minute, build_workloads, disguise_machine
from support import BUILD, NIGHT, Session, run
from test_compatibility import outcome

COMMANDS = [
    "opreport --session-dir=gaps --format=folded",
    "opreport --session-dir=metrics --format=csv --symbols",
    "opreport --session-dir=metrics --format=csv --group-by=process",
    *(f"opstat --session-dir=metrics --format=csv --since=2000-01-01 {words}"
      for words in ("", "--by=process", "--by=job", "--by=cgroup")),
]


def main(output):
    os.environ["PATH"] = f"{BUILD}/bin:{os.environ['PATH']}"
    disguise_machine()
    build_workloads()
    os.mkdir("out")
    run("operf", "-d", "out/gaps", "--event=cpu-clock:1000000:0:0:1", "--callgraph=8", ALPHA, "compute",
        env=at_minute(0))
    Session("out/metrics").replay(NIGHT, 90, cpus=1, programs=[ALPHA, BETA], workers=2)
    ALPHA.unlink()
    BETA.unlink()
    folder = Path("out").resolve()
    expected = {command: outcome(command, folder) for command in COMMANDS}
    assert not any(result["status"] for result in expected.values()), expected
    (folder / "expected.json").write_text(json.dumps({command: result["stdout"]
                                                      for command, result in expected.items()}, indent=1))
    run("tar", "-cJf", output, "--sort=name", "--numeric-owner", "-C", folder, *sorted(os.listdir(folder)))


if __name__ == "__main__":
    main(os.path.abspath(sys.argv[1]))
