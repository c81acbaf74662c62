"""A Ray cluster on loopback, with token authentication on, driven by Ray's own commands."""

import os
import secrets
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from support.flights import ROOT
from support.processes import free_port, running, wait_until

_BIN = Path(sys.executable).parent


class Cluster:
    def __init__(self, stack, environment):
        self._stack = stack
        # Ray's sockets live here, and their paths must be short.
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ray")))
        self.address = f"127.0.0.1:{free_port()}"
        self._dashboard_port = free_port()
        self._started = 0
        self.environment = os.environ | environment
        self.environment |= {
            "PATH": f"{_BIN}{os.pathsep}{os.environ['PATH']}",
            "PYTHONUNBUFFERED": "1",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            # Notice a dead node in seconds.
            "RAY_health_check_period_ms": "1000",
            "RAY_health_check_failure_threshold": "3",
        }

    def add_node(self, cores, prefix=()):
        """The first is the head. It starts in the checkout, like that of `cluster.yaml`."""
        command = [sys.executable, ROOT / "tests/support/joining_node.py", self.address, str(cores)]
        if not self._started:
            command = [_BIN / "ray", "start", "--head", "--block", f"--num-cpus={cores}"]
            command += [f"--port={self.address.partition(':')[2]}", f"--temp-dir={self.folder}"]
            command += [f"--dashboard-port={self._dashboard_port}", "--disable-usage-stats"]
            command += ["--node-ip-address=127.0.0.1", "--object-store-memory=300000000"]
            command += ["--min-worker-port=0", "--max-worker-port=0"]
            command += [f"--dashboard-agent-listen-port={free_port()}"]
            command += [f"--ray-client-server-port={free_port()}"]
        self._started += 1
        log = self.folder / f"node{self._started}.log"
        started = running([*prefix, *command], log, cwd=ROOT, env=self.environment)
        node = self._stack.enter_context(started)
        wait_until(lambda: "runtime started" in log.read_text() or node.poll(), "a Ray node", 90)
        assert node.poll() is None, log.read_text()
        return node

    def submit_command(self, *entrypoint, options=()):
        address = f"--address=http://127.0.0.1:{self._dashboard_port}"
        return [_BIN / "ray", "job", "submit", address, *options, "--", *map(str, entrypoint)]

    def submit(self, *entrypoint, options=(), folder=ROOT):
        command = self.submit_command(*entrypoint, options=options)
        return subprocess.run(
            command,
            cwd=folder,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )


@contextmanager
def ray_cluster(*cores, environment=()):
    with ExitStack() as stack:
        cluster = Cluster(stack, dict(environment))
        for count in cores:
            cluster.add_node(count)
        yield cluster
