"""Runs ClickHouse from a directory of its own, on loopback, for the benchmark and the tests."""
import os
import shutil
import socket
import subprocess
import time
import urllib.error
import urllib.request
from pathlib import Path
from typing import List, Optional

SERVER = shutil.which("clickhouse-server", path=os.environ["PATH"] + ":/usr/sbin")
PASSWORD = "s3cret: &pass"
CONFIG = """<yandex><listen_host>127.0.0.1</listen_host><http_port>{http}</http_port><tcp_port>{tcp}</tcp_port>
<logger><level>warning</level><console>1</console></logger><path>{folder}/</path><timezone>UTC</timezone>
<mark_cache_size>5368709120</mark_cache_size><users_config>users.xml</users_config>
<remote_servers><pair>{shards}</pair></remote_servers></yandex>"""
SHARD = "<shard><replica><host>127.0.0.1</host><port>{}</port></replica></shard>"
USER = """<{0}><password>{1}</password><networks><ip>127.0.0.1</ip></networks><profile>{2}</profile>
<quota>default</quota></{0}>"""
USERS = ("<yandex><profiles><default/><reader><readonly>1</readonly></reader></profiles><quotas><default/></quotas>"
         f"<users>{USER.format('default', '', 'default')}"
         f"{USER.format('reader', PASSWORD.replace('&', '&amp;'), 'reader')}</users></yandex>")


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


class Server:
    def __init__(self, folder: Path) -> None:
        self.folder, self.http, self.tcp = folder, free_port(), free_port()
        self.url = f"http://127.0.0.1:{self.http}"
        self.process: "Optional[subprocess.Popen[bytes]]" = None

    def configure(self, shards: "List[Server]") -> "Server":
        """They become the cluster called "pair"."""
        self.folder.mkdir()
        (self.folder / "users.xml").write_text(USERS)
        (self.folder / "config.xml").write_text(CONFIG.format(
            http=self.http, tcp=self.tcp, folder=self.folder, shards="".join(SHARD.format(one.tcp) for one in shards)))
        return self

    def start(self) -> "Server":
        with open(self.folder / "log", "ab") as log:
            self.process = subprocess.Popen([str(SERVER), f"--config-file={self.folder}/config.xml"],
                                            stdout=log, stderr=log, cwd=self.folder)
        while self.process.poll() is None:
            try:
                self.ask("SELECT 1")
                return self
            except OSError:
                time.sleep(0.05)
        raise RuntimeError((self.folder / "log").read_text())

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()

    def ask(self, sql: str) -> str:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(self.url, sql.encode()) as reply:
                return str(reply.read().decode(errors="replace").strip())
        except urllib.error.HTTPError as error:
            raise RuntimeError(error.read().decode(errors="replace")) from None
