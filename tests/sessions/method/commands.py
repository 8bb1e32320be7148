"""The commands whose outcomes are stored beside each session."""
VIEWS = ["", "--symbols", "--details", "--symbols --debug-info --show-address --accumulated", "--timeline",
         "--callgraph", "--tree", "--tree=callers", "--format=csv", "--format=csv --symbols",
         "--format=json --symbols", "--format=json", "--format=json --timeline", "--xml --details",
         "--xml --callgraph", "--format=folded", "--format=callgrind", "--format=pprof"]
MORE_VIEWS = ["--format=json --sessions", "--group-by=cgroup", "--symbols --merge=all", "--symbols --exclude-dependent",
              "--symbols --inlines", "--symbols --threshold=10", "--tree --threshold=10",
              "--symbols image:*alpha", "--format=folded image:*alpha", "--symbols image-exclude:*beta",
              "--symbols --exclude-symbols=hot,nap,fill", "--tree --include-symbols=warm,nap,fill", "--symbols { } { }"]
EVENT_VIEWS = ["--symbols", "--tree", "--format=folded", "--format=pprof"]
DATA_VIEWS = ["--data", "--data=mapping", "--data --format=csv", "--data=mapping --format=json", "--data image:*alpha"]
GRAIN_VIEWS = ["--symbols --format=csv", "--tree", "--format=folded", "--timeline"]
GRAINS = ["--until='2026-01-10 04:00'", "--since='2026-01-10 04:00' --until='2026-01-10 05:00'",
          "--since='2026-01-10 05:00' --until='2026-01-10 06:00'", "--since='2026-01-10 06:00'"]
SOURCE = "--source --context=1 --search-dirs=source --base-dirs=/srv/fixture"
TRACE_VIEWS = ["--report", "--list", "--report --format=json", "--report --format=xml", "--report --format=chrome",
               "--list --format=json", "--list --groups=lock", "--list --groups=fault", "--report --groups=lock",
               "--report --since=20ms --until=60ms", "--report --thread=alpha --top=3"]


def each(views, choices):
    return [f"{view} {choice}" for choice in choices for view in views]


OFF_CPU = each(EVENT_VIEWS, ["event:off-cpu", "event:cpu-clock"])
WAIT_TERMS = each(["--symbols", "--format=folded"], ["'lib-image:*off-cpu*'", "'image-exclude:*off-cpu*'",
                                                     "lib-image:*kallsyms", "'--exclude-symbols=[sleeping]'"])
COARSE = ["--format=json --sessions", *each(GRAIN_VIEWS, GRAINS)]
COARSE_DATA = COARSE + DATA_VIEWS + each(["--data"], GRAINS)
PROFILES = {
    "flat": MORE_VIEWS + each(EVENT_VIEWS, ["event:page-faults"]) + [
        "--symbols session:previous", "--symbols { session:previous } { }"],
    "stacks": MORE_VIEWS + each(EVENT_VIEWS, ["event:page-faults"]),
    "threads": ["--symbols --merge=cpu", "--symbols --merge=tid,tgid", "--tree --merge=all", "--symbols cpu:0"],
    "jit": [],
    "daemon": ["--format=json --sessions", "--symbols session:before", "--symbols --since=mark:deploy",
               "--format=folded --until=mark:deploy", "--tree session:before,current"],
    "off-cpu": MORE_VIEWS + OFF_CPU + WAIT_TERMS,
    "off-cpu-user": ["--symbols --merge=all", "--tree --merge=all"],
    "data": MORE_VIEWS + DATA_VIEWS,
    "data-stacks": MORE_VIEWS + DATA_VIEWS + each(EVENT_VIEWS, ["event:cpu-clock"]),
    "data-latency": DATA_VIEWS,
    "coarse-stacks": COARSE,
    "coarse-off-cpu": COARSE + OFF_CPU,
    "coarse-data": COARSE_DATA,
    "coarse-data-stacks": COARSE_DATA,
    "killed-off-cpu": OFF_CPU,
    "archive": OFF_CPU,
}


def all_commands():
    """Maps each session's name to its commands."""
    commands = {name: [f"optrace --session-dir={name} {view}" for view in TRACE_VIEWS]
                for name in ("trace", "killed-trace")}
    for name, views in PROFILES.items():
        where = "archive:archive" if name == "archive" else f"--session-dir={name}"
        commands[name] = [f"opreport {where} {view}".strip() for view in VIEWS + views]
        commands[name].append(f"opannotate {where} --assembly")
        if name not in ("jit", "threads"):  # their program has no line information
            commands[name].append(f"opannotate {where} {SOURCE}")
    return commands
