"""scripts/layers, on a made-up source tree."""
import pytest

from support import ROOT, run

TABLE = """\
| Folder | Job | Subfolders |
|---|---|---|
| `libbase` | the bottom | |
| `libmid` | the middle | `low . high` |
| `daemon`, `tools/*` | the programs; `tools/a` is one | |

| Another table | | |
|---|---|---|
| `libnew` | is no row of the first | |
"""

# Each file, with the headers that it includes.
SOUND = {
    "libbase/a.h": [],
    "libbase/a.c": ["libbase/a.h", "libbase/b.h"],
    "libbase/b.h": [],
    "libmid/low/c.h": ["libbase/a.h"],
    "libmid/d.h": ["libmid/low/c.h"],
    "libmid/high/e.h": ["libmid/d.h"],
    "daemon/daemon.h": ["libmid/high/e.h"],
    "tools/a/a.h": ["libbase/a.h"],
    "tools/a/main.c": ["a.h"],
    "tests/test.c": ["daemon/daemon.h"],
    "elsewhere/config.status": [],
    "elsewhere/config.h": [],
}
UNLISTED = ": it has C files, but is not in the table in doc/architecture.md"


def layers(top, changes, status):
    (top / "doc").mkdir()
    (top / "doc/architecture.md").write_text(TABLE)
    for name, headers in {**SOUND, **changes}.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text("".join(f'#include "{header}"\n' for header in headers))
    return run(ROOT / "scripts/layers", top, status=status).out.splitlines()


def test_a_sound_tree_passes(tmp_path):
    assert layers(tmp_path, {f"daemon/{i}.c": [] for i in range(20)}, 0) == []


@pytest.mark.parametrize("folder, header", [
    ("libbase", "libmid/d.h"),
    ("libmid/low", "libmid/d.h"),
    ("libmid", "libmid/high/e.h"),
    ("libmid", "daemon/daemon.h"),
    ("tools/b", "tools/a/a.h"),
    ("tools/a", "daemon/daemon.h"),
    ("daemon", "tools/a/a.h"),
    ("libbase", "../libmid/d.h"),
])
def test_an_include_against_the_order_is_refused(tmp_path, folder, header):
    said = layers(tmp_path, {f"{folder}/x.c": ["libbase/b.h", header]}, 1)
    assert said == [f"{folder}/x.c:2: {folder} may not include {header}"]


@pytest.mark.parametrize("folder", ["libnew", "libbase/sub", "libmid/new", "libmid/low/deep", "tools/a/sub"])
def test_a_folder_must_be_in_the_table(tmp_path, folder):
    assert layers(tmp_path, {f"{folder}/x.c": [], f"{folder}/x.h": []}, 1) == [folder + UNLISTED]


def test_a_circle_of_modules_is_named(tmp_path):
    heading, *modules = layers(tmp_path, {"libbase/b.c": ["libbase/z.h"], "libbase/z.h": ["a.h"]}, 1)
    assert heading == "These modules include each other in a circle:"
    assert sorted(modules) == ["  libbase/a", "  libbase/b", "  libbase/z"]


def test_a_crowded_folder_is_refused(tmp_path):
    said = layers(tmp_path, {f"libmid/low/{i}.c": [] for i in range(21)}, 1)
    assert said == ["libmid/low: it has more than 20 .c files; give it subfolders"]
