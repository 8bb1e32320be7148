"""Runs the cmocka programs, as built normally and with the sanitizers."""
import pytest

from support import BUILD, ROOT, run

NAMES = sorted(source.stem for source in (ROOT / "tests/unit").glob("test_*.c"))


@pytest.mark.parametrize("name", NAMES)
def test_unit(name):
    assert "[  PASSED  ]" in run(BUILD / "tests" / name).err


@pytest.mark.parametrize("name", NAMES)
def test_unit_sanitized(name):
    program = BUILD / "sanitized/tests" / name
    if not program.exists():
        pytest.skip("needs make sanitized")
    assert "[  PASSED  ]" in run(program).err
