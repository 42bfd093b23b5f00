"""A real `workbench serve` process."""

import os
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import httpx

import workbench as wb
from workbench.connection import records
from workbench.server.clients import Clients


class Server:
    def __init__(self, home, *models, options=(), env=None):
        self.home, self._models, self._options = Path(home), models, options
        self._env = {
            "WORKBENCH_HOME": str(home),
            "WORKBENCH_VAULT_KEY_FILE": os.environ.get(
                "WORKBENCH_VAULT_KEY_FILE", f"{home}-vault.key"
            ),
            **(env or {}),
        }
        self._log = Path(f"{home}-{uuid.uuid4().hex[:8]}.log")
        self.process, self.url, self.port = None, None, 0

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    @contextmanager
    def at_home(self):
        """Within this, the test's own process uses the server's home and vault."""
        with patch.dict(os.environ, self._env):
            yield

    def start(self):
        command = [sys.executable, "-m", "workbench.cli", "serve", f"--port={self.port}"]
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(
                [*command, *self._options, *map(str, self._models)],
                env=os.environ | self._env,
                stdout=log,
                stderr=log,
            )
        deadline = time.monotonic() + 120
        with self.at_home():
            while not (own := [r for r in records.running() if r.pid == self.process.pid]):
                assert self.process.poll() is None and time.monotonic() < deadline, self.log
                time.sleep(0.02)
        self.url = own[0].url
        self.port = int(self.url.rpartition(":")[2])
        return self

    def stop(self):
        self.process.terminate()
        return self.process.wait(90)

    def kill(self):
        self.process.kill()
        self.process.wait()

    @property
    def log(self):
        return self._log.read_text()

    def credential(self, role, models=None, places=None, name=None, apps=None):
        """A new client's, as "ID:SECRET"."""
        with self.at_home():
            return Clients().add(
                name or f"{role}-{uuid.uuid4().hex[:8]}", role, models, places, apps
            )

    def revoke(self, credential):
        with self.at_home():
            Clients().revoke(credential.partition(":")[0])

    def http(self, role=None, credential=None, **limits):
        """With neither a role nor a credential, it sends none."""
        credential = credential or (role and self.credential(role, **limits))
        auth = credential and tuple(credential.split(":"))
        return httpx.Client(base_url=self.url, auth=auth, timeout=60, trust_env=False, verify=False)

    def open(self, name, role="admin", **limits):
        return wb.open(self.url, name=name, credential=self.credential(role, **limits))
