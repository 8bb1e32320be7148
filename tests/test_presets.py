"""The presets beside PAPI's own table, on made-up machines whose every event has a count of its own."""
import operator
import re
from pathlib import Path

import pytest

from support import ROOT, needs_x86, values
from test_hardware import machine  # noqa: F401

TABLE = max(Path("/usr/share/papi").glob("*/papi_events.csv"), default=None)
pytestmark = [needs_x86, pytest.mark.skipif(not TABLE, reason="needs the package papi-tools")]
OURS = set(re.findall(r"^(PAPI_\w+) +=", (ROOT / "events/presets.txt").read_text(), re.M))
# The kernel's generic events stand for these, and it maps them to the same counters.
GENERIC = {"PAPI_TOT_CYC", "PAPI_REF_CYC", "PAPI_TOT_INS", "PAPI_BR_INS"}
GENERIC_ON_AMD = {"PAPI_BR_MSP", "PAPI_BR_PRC"}
# Intel's architectural events belong to another of libpfm4's PMUs than the one that is forced.
CODES = {"LLC_REFERENCES": "r4f2e", "LLC_MISSES": "r412e"}
OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


def definitions(cpu):
    """PAPI's presets for a CPU, each as a formula in postfix and a list of events."""
    found, cpus, after_cpu = {}, [], False
    for kind, *fields in (line.split(",") for line in TABLE.read_text().splitlines() if line[:4] in ("CPU,", "PRES")):
        if kind == "CPU":
            cpus = cpus * after_cpu + fields
        elif cpu in cpus:
            name, how, *events = map(str.strip, fields)
            events = events[:next((i for i, word in enumerate(events) if word in ("NOTE", "LDESC", "SDESC")), None)]
            sign = "-" if how == "DERIVED_SUB" else "+"
            formula = events.pop(0) if how == "DERIVED_POSTFIX" else "N0" + "".join(
                f"|N{i}|{sign}" for i in range(1, len(events)))
            found[name] = formula, events
        after_cpu = kind == "CPU"
    return found


def evaluate(formula, counts):
    stack = []
    for word in filter(None, formula.split("|")):
        if word in OPERATORS:
            stack[-2:] = [OPERATORS[word](*stack[-2:])]
        else:
            stack.append(counts[int(word[1:])] if word[0] == "N" else int(word))
    return stack[0]


@pytest.mark.parametrize("cpu", ["hsw_ep", "skx", "icx", "amd64_fam17h_zen1", "amd64_fam17h_zen2", "amd64_fam19h_zen3"])
def test_each_preset_counts_what_papis_does(machine, cpu):  # noqa: F811
    env = {**machine.env, "LIBPFM_FORCE_PMU": cpu, "FAKE_BY_BITS": "1"}
    generic = GENERIC | GENERIC_ON_AMD if "amd" in cpu else GENERIC

    def count(event):
        value, = values("-e", CODES.get(event, event), "true", env=env).values()
        return value

    theirs = {name: evaluate(formula, [count(event) for event in events])
              for name, (formula, events) in definitions(cpu).items()
              if name in OURS - generic and "perf::" not in events[0]}
    assert len(theirs) >= 4 and {name: count(name) for name in theirs} == theirs
