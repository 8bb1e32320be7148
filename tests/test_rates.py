"""opreport --absolute, and comparisons as CSV and JSON."""
import re

import pytest
from pytest import approx

from support import needs_quiet, needs_root, run

PERIODS = "{", "until:mark:deploy", "}", "{", "since:mark:deploy", "}"


def test_absolute_gives_cpu_seconds(session, usage):
    session.operf("--event=cpu-clock:500000", usage, "cpu", "0.8")
    row = session.rows("--symbols", "--absolute")[0]
    assert row["symbol"] == "steady" and float(row["amount"]) == approx(0.8, rel=0.05)
    text = session.report("--symbols", "--absolute").out
    assert float(re.search(r"^([\d.]+) .*steady", text, re.M)[1]) == approx(0.8, rel=0.05)
    assert "seconds" in session.report("--absolute").out


@needs_root
@needs_quiet
@pytest.mark.parametrize("form", ["csv", "json"])
def test_a_function_that_grew_while_its_share_fell_is_shown_as_growing(session, usage, form):
    session.start()
    run(usage, *"cpu 0.4 threads 0.1 sleep 1.5".split())
    session.ctl("--mark=deploy")
    run(usage, *"cpu 0.6 threads 1 sleep 0.4".split())
    session.ctl("--shutdown")

    def change(*flags):
        words = "--symbols", "usage", *flags, *PERIODS
        rows = session.rows(*words) if form == "csv" else session.json(*words)["rows"]
        return next(row for row in rows if row["symbol"] == "steady")

    by_share, by_rate = change(), change("--absolute")
    assert float(by_share["change_percent"]) == approx(100 * (0.6 / 1.6 / 0.8 - 1), abs=5)
    assert (float(by_rate["old_amount"]), float(by_rate["new_amount"])) == approx((0.4, 0.6), rel=0.1)
    assert float(by_rate["change_percent"]) > 25 and by_rate["change_of"] == "rate"
    assert "--absolute" in session.report("--symbols", "usage", *PERIODS).err
    assert re.search(r"\+\d+\.\d+\*? .*steady", session.report("--symbols", "--absolute", "usage", *PERIODS).out)
