"""Runs the cmocka programs, as built normally and with the sanitizers."""
import pytest

from support import BUILD, ROOT, SANITIZED, run

NAMES = sorted(source.stem for source in (ROOT / "tests/unit").glob("test_*.c"))


@pytest.mark.parametrize("name", NAMES)
def test_unit(name):
    assert "[  PASSED  ]" in run(BUILD / "tests" / name).err


@pytest.mark.parametrize("name", NAMES)
def test_unit_sanitized(name):
    program = SANITIZED / "tests" / name
    if not program.exists():
        pytest.skip("needs make sanitized")
    assert "[  PASSED  ]" in run(program).err


@pytest.mark.parametrize("target", sorted((ROOT / "tests/fuzz/cases").iterdir()), ids=lambda path: path.name)
def test_fuzz_cases(target):
    """The seeds of make fuzz, and each input with which it once found a fault."""
    programs = [SANITIZED / "tests/fuzz", BUILD / "tests/fuzz"]
    cases = list(target.iterdir())
    done = run(next(filter(lambda path: path.exists(), programs)), *cases, env={"FUZZ_TARGET": target.name})
    assert cases and done.out == f"{len(cases)} cases\n"
