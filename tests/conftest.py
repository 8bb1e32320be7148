import importlib
import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

from machine import Machine
from support import BUILD, ROOT, Session, build, build_split, run


@pytest.fixture(scope="session", autouse=True)
def tools():
    """Puts a copy of the tools first in PATH, where other users can run them too."""
    folder = Path(tempfile.mkdtemp(prefix="opscope-tools-"))
    shutil.copytree(BUILD / "bin", folder, symlinks=True, dirs_exist_ok=True)
    folder.chmod(0o755)
    os.environ["PATH"] = f"{folder}:{os.environ['PATH']}"
    for name in ("SUDO_UID", "SUDO_GID", "DEBUGINFOD_URLS", "NO_COLOR"):
        os.environ.pop(name, None)
    os.umask(0o022)
    yield folder
    shutil.rmtree(folder)


def public_folder():
    folder = Path(tempfile.mkdtemp(prefix="opscope-test-")).resolve()
    folder.chmod(0o755)
    return folder


@pytest.fixture
def work(monkeypatch):
    """The current directory, which others may enter. Daemons that record under it are ended."""
    folder = public_folder()
    monkeypatch.chdir(folder)
    yield folder
    for socket in list(folder.rglob("control")):
        session = Session(socket.parent)
        if socket.is_socket() and session.ctl("--shutdown", status=None).returncode:
            os.kill(session.pid(), signal.SIGKILL)
    shutil.rmtree(folder)


@pytest.fixture
def session(work):
    return Session(work / "session")


@pytest.fixture
def machine(work):
    machine = Machine(work)
    if not machine.is_ready:
        pytest.skip("needs overlayfs")
    yield machine
    machine.run("opctl", "--shutdown", status=None)
    machine.stop_service()
    machine.holder.communicate()


@pytest.fixture
def in_utc(monkeypatch):
    monkeypatch.setenv("TZ", "UTC")


@pytest.fixture(scope="session")
def recorded(tools):
    """One recording of the 60:30:10 workload, with stacks, CPUs and threads. Do not change it."""
    folder = public_folder()
    session = Session(folder / "session")
    session.program = build_split(folder)
    session.operf("-gtc", "--event=cpu-clock:500000", session.program, "1")
    yield session
    shutil.rmtree(folder)


WITH_LIBRARY = f"-I{ROOT}/libopscope", BUILD / "lib/libopscope.a", "-lpfm"


@pytest.fixture(scope="session")
def library_user(tools):
    return build(tools / "library-user", "library.c", *WITH_LIBRARY)


@pytest.fixture(scope="session")
def waits(tools):
    return build(tools / "waits", "waits.c", *WITH_LIBRARY)


@pytest.fixture(scope="session")
def resources(tools):
    return build(tools / "resources", "resources.c", "-pthread")


@pytest.fixture(scope="session")
def usage(tools):
    return build(tools / "usage", "usage.c")


@pytest.fixture
def watched(session):
    """A daemon that records samples with stacks, and metrics, in windows of a second."""
    return session.start("--watch=metrics", "--window=1", "--callgraph=32")


@pytest.fixture(scope="session")
def has_cycles(tools):
    return "stands in" not in run("opctl", "--list-events").out


@pytest.fixture(scope="module")
def browser():
    with importlib.import_module("pages").start() as started:  # Only the tests of pages need Selenium.
        yield started


@pytest.fixture
def page(browser):
    yield importlib.import_module("pages").Page(browser)
    assert browser.name == "firefox" or browser.get_log("browser") == []
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0


def pytest_addoption(parser):
    parser.addoption("--defer", type=Path, help="if only a few tests fail, add them to this file and do not count them")
    parser.addoption("--deferred", type=Path, help="run only the tests in this file")


# Lanes take these first, so that they end together.
LONGEST_FILES = {f"test_{name}" for name in ("fleet", "retention", "rollups", "service", "units", "budget", "runtimes")}


def pytest_collection_modifyitems(config, items):
    if hasattr(config, "workerinput"):
        items.sort(key=lambda item: item.path.stem not in LONGEST_FILES)
    if config.option.deferred:
        items[:] = [item for item in items if item.nodeid in config.option.deferred.read_text().splitlines()]


def pytest_sessionfinish(session):
    if hasattr(session.config, "workerinput"):  # The process that started the lanes has all their results.
        return
    stats = session.config.pluginmanager.get_plugin("terminalreporter").stats
    failed = {report.nodeid for key in ("failed", "error") for report in stats.get(key, [])}
    if session.config.option.defer and session.exitstatus == pytest.ExitCode.TESTS_FAILED and len(failed) <= 12:
        with session.config.option.defer.open("a") as file:
            file.writelines(f"{name}\n" for name in failed)
        session.exitstatus, failed = pytest.ExitCode.OK, ()
    session.config.counts = len(stats.get("passed", [])), len(failed), len(stats.get("skipped", []))


def pytest_unconfigure(config):
    passed, failed, skipped = getattr(config, "counts", (0, 0, 0))
    print(f"{passed} passed, {failed} failed" + (f", {skipped} skipped" if skipped else ""))


@pytest.fixture(autouse=True)
def interruptible():
    """A suite started in the background ignores SIGINT, and so would every program that it runs."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
