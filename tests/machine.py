"""A machine on which a test may install opscope and run its service."""
import subprocess
from pathlib import Path

from support import Session, run, wait_until

OVERLAY = """
set -e
mount -t tmpfs none layers
for top in etc usr var; do
    mkdir layers/$top layers/$top.work
    mount -t overlay -o lowerdir=/$top,upperdir=layers/$top,workdir=layers/$top.work none /$top
done
mount -t tmpfs none /run
rm -rf /var/lib/opscope /var/lib/opscope-history /etc/opscope.conf /etc/opscope.conf.d
echo ready
exec cat
"""


class Machine:
    """A mount namespace in which changes to /etc, /usr and /var go nowhere."""

    def __init__(self, work):
        (work / "layers").mkdir()
        self.holder = subprocess.Popen(["unshare", "-m", "sh", "-c", OVERLAY], stdin=subprocess.PIPE,
                                       stdout=subprocess.PIPE)
        self.is_ready = self.holder.stdout.readline() == b"ready\n"
        self.enter = ["nsenter", "-m", f"-t{self.holder.pid}", f"--wd={work}"]
        self.service = None

    def run(self, *command, **options):
        return run(*self.enter, *command, **options)

    def path(self, inside):
        return Path(f"/proc/{self.holder.pid}/root{inside}")

    def session(self, path):
        return Session(Path(path).resolve(), self.enter)

    def start_service(self, *command):
        self.service = subprocess.Popen([*self.enter, *command, "opscoped", "--history"])
        wait_until(lambda: self.service.poll() or "Daemon running" in self.run("opctl", "--history", "--status").out)

    def stop_service(self):
        if self.service:
            self.service.terminate()
            assert self.service.wait(60) == 0
        self.service = None
