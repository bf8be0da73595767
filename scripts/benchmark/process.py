"""Runs programs, and measures their time and memory."""

import os
import re
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
Command = Sequence[str | Path]


class Failure(Exception):
    """A program failed or left work undone, so its figure would mean nothing."""


@dataclass(frozen=True)
class Usage:
    seconds: float
    # Linux counts a child from before its exec, so this is never below this script's own size.
    peak_mb: float
    output: str


def run(
    command: Command, env: Mapping[str, str] | None = None, into: Path | None = None, exits: Sequence[int] = (0,)
) -> Usage:
    """Runs a whole process. Its output goes `into` a file, or else into the result."""
    with into.open("wb") if into else tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as errors:
        environment = {**os.environ, **(env or {})}
        start = time.perf_counter()
        child = subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, stdout=out, stderr=errors)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        child.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        errors.seek(0)
        if child.returncode not in exits:
            said = errors.read()[-2000:].decode(errors="replace")
            raise Failure(f"{' '.join(map(str, command))} exited {child.returncode}:\n{said}")
        return Usage(seconds, usage.ru_maxrss / 1024, "" if into else out.read().decode())


@contextmanager
def running(
    command: Command, port: int | None = None, env: Mapping[str, str] | None = None, cwd: Path | None = None
) -> Iterator[int]:
    """Keeps a server running, from when it listens on `port`, and gives its process id."""
    with tempfile.TemporaryFile() as log:
        child = subprocess.Popen(command, env={**os.environ, **(env or {})}, cwd=cwd, stdout=log, stderr=log)

        def check_alive() -> None:
            if child.poll() is not None:
                log.seek(0)
                raise Failure(f"{command[0]} exited {child.returncode}:\n{log.read().decode(errors='replace')}")

        try:
            deadline = time.monotonic() + 120
            while port and not listens(port):
                check_alive()
                if time.monotonic() > deadline:
                    raise Failure(f"{command[0]} does not listen on port {port}")
                time.sleep(0.02)
            yield child.pid
            check_alive()
        finally:
            child.terminate()
            child.wait()


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def peak_mb(pid: int) -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024


def cpu_seconds(pid: int) -> float:
    """The clock id is the one that Linux's clock_getcpuclockid gives, which Python does not offer."""
    return time.clock_gettime(~pid << 3 | 2)
