"""make bench [BENCH='flat stacks']: measures opscope beside its peers. Needs root and quiet."""
import os
import sys
import tempfile
from pathlib import Path

import counting
import fair
import feedback
import flat
import fleet
import fortnight
import guest
import history
import metrics
import names
import pages
import reports
import resources
import scripts
import soak
import stacks
import tracing
import why

GROUPS = {"flat": flat.run, "long": flat.run_long, "names": names.run, "stacks": stacks.run, "reports": reports.run,
          "history": history.run, "service": history.run_service, "counting": counting.run,
          "tracing": tracing.run, "pages": pages.run, "feedback": feedback.run, "fleet": fleet.run,
          "guest": guest.run, "fortnight": fortnight.run, "soak": soak.run, "metrics": metrics.run,
          "unwinders": stacks.run_unwinders, "scripts": scripts.run, "top-ten": scripts.run_top_ten,
          "switches": resources.run_switches, "servers": resources.run_servers, "why": why.run,
          "fair": fair.run, "replaced": fair.run_replaced}


def main() -> None:
    chosen = sys.argv[1:] or list(GROUPS)
    if os.geteuid() or not set(chosen) <= set(GROUPS):
        sys.exit(f"bench: run as root, with any of: {' '.join(GROUPS)}")
    with tempfile.TemporaryDirectory(prefix="opscope-bench-", dir="/var/tmp") as work:
        for name in chosen:
            print(f"== {name}", flush=True)
            GROUPS[name](Path(work))


if __name__ == "__main__":
    main()
