"""Makes format-1-reports.tar.xz with the tools of an earlier release. It needs root and x86-64.

    PYTHONPATH=tests python3 -B tests/sessions/method/make.py OLD-SOURCE-TREE OLD-BUILD/out OUTPUT.tar.xz
"""
import json
import os
import re
import sys
import tempfile
from pathlib import Path

from commands import all_commands
from support import NIGHT, run
from test_compatibility import outcome


def all_outcomes(folder):
    return {name: {command: outcome(command, folder) for command in commands}
            for name, commands in all_commands().items()}


def trim_kernel_symbols(folder, outcomes):
    """Keeps only the symbols that some report names. The optional checksum line goes with the rest."""
    words = {word for by_command in outcomes.values() for result in by_command.values()
             for word in re.findall(r"[\w.]+", result["stdout"])}
    for path in folder.rglob("*.symbols"):
        lines = path.read_text().splitlines(keepends=True)
        path.write_text("".join(line for line in lines if line.split()[-1] in words))


def main(source_tree, build_dir, output):
    os.environ["PATH"] = f"{build_dir}/bin:{os.environ['PATH']}"
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary).resolve() / "recorded"
        run("unshare", "--mount", "--uts", sys.executable, "-B", Path(__file__).with_name("record.py"), source_tree,
            build_dir, folder)
        outcomes = all_outcomes(folder)
        failed = [command for by_command in outcomes.values() for command, result in by_command.items()
                  if result["status"]]
        assert not failed, failed
        trim_kernel_symbols(folder, outcomes)
        folder = folder.rename(folder.with_name("trimmed-and-moved"))
        assert all_outcomes(folder) == outcomes
        (folder / "expected").mkdir()
        for name, by_command in outcomes.items():
            (folder / f"expected/{name}.json").write_text(json.dumps(by_command, indent=1))
        run("tar", "-cJf", output, "--sort=name", "--numeric-owner", f"--mtime=@{NIGHT - 7200}", "-C", folder,
            *sorted(os.listdir(folder)))


if __name__ == "__main__":
    main(*map(os.path.abspath, sys.argv[1:]))
