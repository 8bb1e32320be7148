"""The runtimes that the tests of script frames run, and what each one's workload is known to do."""
import contextlib
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from support import WORKLOADS, build, run, running

SCRIPTS = WORKLOADS / "scripts"
# "make check-runtimes" sets this to what scripts/fetch-runtimes has filled.
FETCHED = os.environ.get("OPSCOPE_RUNTIMES")


@dataclass
class Language:
    source: str
    fetched: "tuple[str, ...]"  # patterns for its other versions
    leaf: str
    order: str
    chains: "list[tuple[str, ...]]"  # what lies between the function `chains`, or a thread's start, and the leaf


LEAF, DEEP, ORDER = "long Known.leaf(long)", "long Known.deep(int)", "long Known$Shop.order(java.lang.String[])"
LANGUAGES = {
    "python3": Language("known.py", ("python-3.[89]/bin/python3", "python-3.1[0-4]/bin/python3",
                                     "debian-*/usr/bin/python3.[0-9]", "debian-*/usr/bin/python3.1[0-9]"),
                        "leaf", "Shop.order",
                        [("Shop.order",), ("numbers",), ("größe",), ("deep",) * 101, ("serve", "fetch"),
                         ("sort", "compare"), ("worker",)]),
    "java": Language("Known.java", ("openjdk-*/bin/java",), LEAF, ORDER,
                     [(ORDER,), (DEEP,) * 101, ("void Known.throughC()", "void Known.calledByC()"),
                      ("long Known.apply(java.util.function.LongSupplier)", "long Known$$Lambda.getAsLong()",
                       "long Known.lambda$chains$0()")]),
    "node": Language("known.js", ("nodejs-*/bin/node", "debian-*/usr/bin/node"), "leaf", "order",
                     [("order",), ("numbers",), ("compare",), ("größe",), ("deep",) * 101, ("fetch",)]),
    "php": Language("known.php", ("php-*/bin/php", "debian-*/usr/bin/php[78].[0-9]"), "leaf", "Shop::order",
                    [("Shop::order",), ("all_numbers", "numbers"), ("usort", "compare"), ("deep",) * 101]),
    "ruby": Language("known.rb", ("ruby-*/bin/ruby", "debian-*/usr/bin/ruby3.[0-9]"), "Object#leaf",
                     "Shops::Shop#order",
                     [("Shops::Shop#order",), ("Shops::Shop.open",), ("Object#deep",) * 101,
                      ("Object#each_pair", "block in Object#each_pair"), ("Object#worker", "block in Object#worker")]),
    "perl": Language("known.pl", ("perl-*/bin/perl", "debian-*/usr/bin/perl"), "main::leaf", "Shop::order",
                     [("Shop::order",), ("main::compare",), ("main::__ANON__:23",), ("main::guarded",),
                      ("main::deep",) * 101]),
}


@dataclass
class Runtime:
    name: str
    program: Path

    @property
    def language(self):
        return LANGUAGES[self.name]

    def line_of(self, comment):
        lines = (SCRIPTS / self.language.source).read_text().splitlines()
        return {number for number, line in enumerate(lines, 1) if line.endswith(comment)}

    def command(self, folder, scene, seconds, *flags):
        """Prepares the workload in the folder. A runtime of another Debian release runs in its own root."""
        script = Path(shutil.copy(SCRIPTS / self.language.source, folder)).resolve()
        root = next((parent for parent in self.program.parents if parent.name.startswith("debian-")), None)
        if self.name == "java":
            run(self.program.with_name("javac"), "-d", folder, script)
            build(Path(folder) / "libknown.so", "scripts/known_jni.c", "-shared", "-fPIC")
            return [self.program, "-Xms32m", "-Xmx32m", "-XX:+AlwaysPreTouch", *flags, f"-Djava.library.path={folder}",
                    "-cp", folder, "Known", scene, str(seconds)]
        if root:
            shutil.copy(script, root / "tmp")
            return ["chroot", root, Path("/") / self.program.relative_to(root), *flags, f"/tmp/{script.name}", scene,
                    str(seconds)]
        return [self.program, *flags, script, scene, str(seconds)]

    @contextlib.contextmanager
    def started(self, folder, scene, *flags):
        with running(*self.command(folder, scene, 600, *flags), stdout=subprocess.PIPE) as process:
            assert process.stdout.readline() == b"ready\n"
            yield process


def versions(*names):
    """Parameters for the machine's own version of each runtime, and for the fetched ones."""
    found = []
    for name in names or LANGUAGES:
        own = shutil.which(name, path="/usr/bin") or shutil.which(name)
        found.append(pytest.param(Runtime(name, Path(own or name).resolve()), id=name,
                                  marks=pytest.mark.skipif(not own, reason=f"needs {name}")))
        found += [pytest.param(Runtime(name, path), id=f"{name}-in-{path.relative_to(FETCHED).parts[0]}")
                  for pattern in LANGUAGES[name].fetched if FETCHED for path in sorted(Path(FETCHED).glob(pattern))]
    return found


def own(name):
    if not shutil.which(name):
        pytest.skip(f"needs {name}")
    return versions(name)[0].values[0]
