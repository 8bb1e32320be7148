"""Stages incidents with known causes under the service's preset, and judges what opwhy says of them."""
import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

from support import WORKLOADS, Session, build, run, write_script


class Stage:
    """Programs are copied under names of their own, and end with the scene that started them."""

    def __init__(self, folder, calm=12, ill=18):
        self.folder, self.calm, self.ill = Path(folder), calm, ill
        self.session = Session(self.folder / "session")
        self.program = build(self.folder / "incident", "incident.c")
        self.scene = contextlib.ExitStack()
        self.span = None

    def record(self, window=2):
        self.session.ctl("--preset=service", f"--window={window}", "--start")

    def start(self, *command, **options):
        process = subprocess.Popen([os.fspath(word) for word in command], start_new_session=True,
                                   stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
                                   **{"cwd": self.folder, **options})
        self.scene.callback(self.stop, process)
        return process

    @staticmethod
    def stop(process):
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def native(self, name, *arguments, **options):
        if not (self.folder / name).exists():
            shutil.copy(self.program, self.folder / name)
        return self.start(self.folder / name, *arguments, **options)

    def python(self, name, *arguments):
        script = shutil.copy(WORKLOADS / "scripts/shop.py", self.folder / name)
        return self.start("/usr/bin/python3", script, *arguments)

    def script(self, name, text):
        return self.start(write_script(self.folder / name, text))

    @staticmethod
    def port():
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            return str(probe.getsockname()[1])

    @contextlib.contextmanager
    def incident(self):
        """Waits through the calm, runs the block, and waits through the incident."""
        time.sleep(self.calm)
        began = time.time()
        yield
        time.sleep(max(began + self.ill - time.time(), 0))
        self.span = began, time.time()

    def sicken(self, *processes):
        with self.incident():
            for process in processes:
                process.send_signal(signal.SIGUSR1)


def ask(session, *arguments):
    return json.loads(run("opwhy", f"--session-dir={session}", "--format=json", *arguments).out)["findings"]


def culprit_of(finding):
    return (finding["culprit"]["process"] or finding["culprit"]["job"]) if finding["culprit"] else ""


def names(finding, culprit, function):
    """`function` is None where no function is to blame, and "*" where any may be named."""
    return culprit in culprit_of(finding).replace("/", " ").split() and (
        function == "*" and bool(finding["function"]) or (finding["function"] or "") in (function or "").split("|"))
