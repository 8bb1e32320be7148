"""The incidents of "make check-incidents". Each returns its true causes, as pairs of a culprit and a function."""
import os
import shutil
import signal
import time
from pathlib import Path

from support import build, run, wait_until

SCENES, HELD_OUT = {}, set()
NGINX = """daemon off; worker_processes 1; user root; pid {0}/nginx.pid; error_log {0}/nginx.log; events {{}}
http {{ access_log off; gzip_types *; gzip_comp_level 9; root {0};
server {{ listen 127.0.0.1:{1}; location /packed/ {{ gzip on; alias {0}/; }} location /logged {{ {2} }} }} }}"""


def scene(function):
    SCENES[function.__name__] = function
    return function


def held_out(function):
    """Marks an incident that was written after the method was settled."""
    HELD_OUT.add(function.__name__)
    return scene(function)


def service_falls_ill(stage, name, illness, function):
    stage.sicken(stage.python(name, illness) if name.endswith(".py") else stage.native(name, illness))
    return [(name, function)]


def postgresql(stage):
    """Starts a server, and returns a function that makes a pgbench command for some SQL."""
    programs, data, port = max(Path("/usr/lib/postgresql").glob("*/bin")), stage.folder / "postgresql", stage.port()
    client = ["-h", "127.0.0.1", "-p", port, "-U", "postgres"]
    if not data.exists():
        data.mkdir(mode=0o700)
        shutil.chown(data, "postgres")
        run("setpriv", "--reuid=postgres", programs / "initdb", "--no-sync", "-A", "trust", data, cwd="/")
    server = stage.start("setpriv", "--reuid=postgres", programs / "postgres", "-D", data, "-p", port, "-k", data)
    stage.scene.callback(lambda: (server.send_signal(signal.SIGQUIT), server.wait()))
    wait_until(lambda: not run(programs / "pg_isready", *client, status=None).returncode)

    def pgbench(name, sql, *flags):
        (stage.folder / name).write_text(sql)
        return [programs / "pgbench", *client, "-n", "-T", "600", "-f", name, *flags, "postgres"]

    stage.start(*pgbench("steady.sql", "select count(*) from pg_class", "-R", "50"))
    return pgbench


def nginx(stage, logged="return 200 hello;"):
    """Starts a server with a light load, and returns its address."""
    port = stage.port()
    (stage.folder / "page").write_text(os.urandom(100000).hex())
    (stage.folder / "nginx.conf").write_text(NGINX.format(stage.folder, port, logged))
    stage.start("nginx", "-c", stage.folder / "nginx.conf")
    time.sleep(0.5)
    stage.start("curl", "-s", "--rate", "20/s", f"http://127.0.0.1:{port}/page?[1-100000]")
    return f"http://127.0.0.1:{port}"


def in_cgroup(stage, name, quota_us):
    """Returns a function that moves a process into a new cgroup, and a file that holds its quota."""
    tops = map(Path, ("/sys/fs/cgroup/cpu", "/sys/fs/cgroup"))
    group = next(top for top in tops if (top / "cgroup.procs").exists()) / f"opscope-test-{os.getpid()}-{name}"
    group.mkdir()
    stage.scene.callback(group.rmdir)
    quota = next(path for path in (group / "cpu.max", group / "cpu.cfs_quota_us") if path.exists())
    quota.write_text(str(quota_us))
    return lambda process: (group / "cgroup.procs").write_text(str(process.pid)), quota


def small_disk(stage, name):
    """Mounts a file system of 48 MB. The Makefile runs the incidents in a mount namespace of their own."""
    image, folder = stage.folder / f"{name}.img", stage.folder / name
    run("mkfs.ext4", "-q", image, "48M")
    folder.mkdir()
    run("mount", "-o", "loop", image, folder)
    stage.scene.callback(run, "umount", folder)
    return folder


@scene
def new_native_hog(stage):
    with stage.incident():
        for _ in range(2):
            stage.native("reindex", "hog", "now")
    return [("reindex", "crunch_numbers")]


@scene
def python_hog(stage):
    return service_falls_ill(stage, "reports.py", "hog", "rebuild_report")


@scene
def storm_of_short_processes(stage):
    with stage.incident():
        stage.script("storm.sh", "while :; do date | sed s/a/b/ | cksum; done")
    return [("storm.sh", None)]


@scene
def dearer_function(stage):
    return service_falls_ill(stage, "catalogue", "dearer", "render_page")


@scene
def time_moves_within_a_busy_service(stage):
    return service_falls_ill(stage, "matcher", "shift", "scan_list")


@scene
def native_leak(stage):
    return service_falls_ill(stage, "cache", "leak", "cache_result")


@scene
def heavy_writes(stage):
    return service_falls_ill(stage, "exporter", "write", "export_rows")


@scene
def heavy_reads(stage):
    (stage.folder / "read").write_bytes(os.urandom(32 << 20))
    os.sync()
    with stage.incident():
        stage.native("backup", "read", "now")
    return [("backup", "scan_table")]


@scene
def heavy_syncs(stage):
    return service_falls_ill(stage, "ledger", "sync", "commit_entry")


@scene
def filling_disk(stage):
    stage.sicken(stage.native("logger", "fill", cwd=small_disk(stage, "logs")))
    return [("logger", "append_log")]


@scene
def contended_mutex(stage):
    return service_falls_ill(stage, "indexer", "lock", "update_index")


@scene
def slow_peer(stage):
    port = stage.port()
    backend = stage.native("remote", "backend", port)
    time.sleep(0.3)
    stage.native("frontend", "client", port)
    stage.sicken(backend)
    return [("frontend", "ask_backend")]


@scene
def quota_is_lowered(stage):
    move, quota = in_cgroup(stage, "lowered", 100000)
    move(stage.native("encoder", "hog", "now"))
    with stage.incident():
        quota.write_text("20000")
    return [("encoder", "crunch_numbers")]


@scene
def crash_loop(stage):
    shutil.copy(stage.program, stage.folder / "mailer")
    with stage.incident():
        stage.script("supervise.sh", "ulimit -c 0; while :; do ./mailer crash now; sleep 1; done")
    return [("mailer", None)]


@scene
def kernel_time(stage):
    return service_falls_ill(stage, "keygen", "kernel", "gather_entropy")


@scene
def two_incidents_at_once(stage):
    leaker = stage.native("sessions", "leak")
    with stage.incident():
        leaker.send_signal(signal.SIGUSR1)
        stage.native("miner", "hog", "now")
    return [("sessions", "cache_result"), ("miner", "crunch_numbers")]


@scene
def postgresql_dear_query(stage):
    pgbench = postgresql(stage)
    with stage.incident():
        stage.start(*pgbench("dear.sql", "select length(factorial(9000)::text)"))
    return [("postgres", "*")]


@scene
def nginx_compresses(stage):
    address = nginx(stage)
    with stage.incident():
        stage.start("curl", "-s", "-H", "Accept-Encoding: gzip", f"{address}/packed/page?[1-100000]")
    return [("nginx", "deflate")]


@scene
def dearer_after_a_deploy(stage):
    old = stage.native("checkout", "well")
    new = build(stage.folder / "new-checkout", "incident.c", "-O1")
    with stage.incident():
        stage.stop(old)
        new.rename(stage.folder / "checkout")
        stage.native("checkout", "dearer", "now")
    return [("checkout", "render_page")]


@held_out
def python_dearer_function(stage):
    return service_falls_ill(stage, "basket.py", "dearer", "price_basket")


@held_out
def python_leak(stage):
    return service_falls_ill(stage, "login.py", "leak", "remember_session")


@held_out
def python_writes(stage):
    return service_falls_ill(stage, "audit.py", "write", "write_audit_trail")


@held_out
def python_lock(stage):
    return service_falls_ill(stage, "stock.py", "lock", "reserve_stock")


@held_out
def file_lock_of_another_program(stage):
    holder = stage.native("janitor", "hold-spool")
    stage.native("printer", "spool")
    stage.sicken(holder)
    return [("janitor", None)]


@held_out
def backend_gets_dearer_and_its_client_waits(stage):
    port = stage.port()
    backend = stage.native("planner", "busy-backend", port)
    time.sleep(0.3)
    stage.native("gateway", "client", port)
    stage.sicken(backend)
    return [("planner", "plan_query|compute")]


@held_out
def hog_meets_its_quota(stage):
    move, _ = in_cgroup(stage, "met", 40000)
    service = stage.native("thumbnails", "hog")
    move(service)
    stage.sicken(service)
    return [("thumbnails", "crunch_numbers")]


@held_out
def postgresql_bulk_load(stage):
    pgbench = postgresql(stage)
    with stage.incident():
        stage.start(*pgbench("load.sql", "create temp table t as select repeat('x', 1500) "
                             "from generate_series(1, 20000); drop table t;", "-R", "2"))
    return [("postgres", "*")]


@held_out
def nginx_floods_its_log(stage):
    address = nginx(stage, f"access_log {stage.folder}/access.log; return 200 hello;")
    with stage.incident():
        stage.start("curl", "-s", "--rate", "1000/s", "-A", "a" * 8000, "-e", "b" * 8000,
                    f"{address}/logged?[1-100000]")
    return [("nginx", "*")]


@held_out
def hog_and_slow_peer_at_once(stage):
    port = stage.port()
    backend = stage.native("faraway", "backend", port)
    time.sleep(0.3)
    stage.native("portal", "client", port)
    with stage.incident():
        backend.send_signal(signal.SIGUSR1)
        stage.python("batch.py", "hog", "now")
    return [("portal", "ask_backend"), ("batch.py", "rebuild_report")]


@held_out
def three_hogs_of_one_program_starve_the_rest(stage):
    with stage.incident():
        for _ in range(3):
            stage.native("scanner", "kernel", "now")
    return [("scanner", "gather_entropy")]
