"""The gateway, beside nginx's proxy_pass and LiteLLM in front of the same vendor."""

import asyncio
import os
import resource
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from . import peers
from .eke import SINGLE, Eke
from .process import Failure, free_port, peak_mb, run, running
from .stage import Figure, Stage

SECONDS = 4
CALLER = '\n[caller.bench]\ntoken_file = "key"'
KEY = "sk-a-key-for-the-benchmark-only"
POST = f"""
wrk.method = "POST"
wrk.body = '{{"model": "small", "messages": [{{"role": "user", "content": "Ready?"}}]}}'
wrk.headers["Content-Type"] = "application/json"
wrk.headers["Authorization"] = "Bearer {KEY}"
done = function(summary, latency, _)
    local errors = summary.errors
    io.write(string.format("result %d %d %d %d", summary.requests, summary.duration, latency:percentile(50),
        errors.connect + errors.read + errors.write + errors.status + errors.timeout))
end
"""


@contextmanager
def serving(stage: Stage, url: str | None = None) -> Iterator[tuple[Eke, int, int]]:
    """A worker with one caller, its port and its process id."""
    with stage.eke(SINGLE, url=url) as eke:
        (eke.folder / "key").write_text(KEY)
        with (eke.folder / "eke.toml").open("a") as config:
            config.write(CALLER)
        port = free_port()
        with eke.worker(port) as pid:
            yield eke, port, pid


@contextmanager
def proxy(folder: Path, upstream: str) -> Iterator[str]:
    port = free_port()
    temporary = "".join(f"{kind}_temp_path .;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (folder / "proxy.conf").write_text(f"""
        daemon off; master_process off; pid proxy.pid; error_log stderr;
        events {{ worker_connections 2048; }}
        http {{
            {temporary}
            access_log off; keepalive_requests 100000000;
            upstream vendor {{ server {upstream.removeprefix("http://")}; keepalive 64; keepalive_requests 100000000; }}
            server {{
                listen 127.0.0.1:{port};
                location / {{ proxy_pass http://vendor; proxy_http_version 1.1; proxy_set_header Connection ""; }}
            }}
        }}""")
    with running([shutil.which("nginx") or "/usr/sbin/nginx", "-p", folder, "-c", "proxy.conf"], port):
        yield f"http://127.0.0.1:{port}"


def load(script: Path, base: str, connections: int) -> tuple[int, float, float]:
    """How many posts were answered, how many a second, and their median time in ms."""
    options = ["-t1", f"-c{connections}", f"-d{SECONDS}s", "--timeout", "60s"]
    output = run(["wrk", *options, "-s", script, f"{base}/chat/completions"]).output
    requests, micros, latency, errors = map(int, output.rpartition("result")[2].split())
    if errors or not requests:
        raise Failure(f"{errors} of {requests} posts to {base} failed")
    return requests, requests / micros * 1e6, latency / 1000


def sync_ms(folder: Path) -> float:
    """The median time to write a page over an old one and sync it, as a commit to a WAL does."""
    page, times = bytes(4096), []
    with (folder / "synced").open("wb", buffering=0) as file:
        for number in [*range(500)] * 2:
            start = time.perf_counter()
            os.pwrite(file.fileno(), page, number * len(page))
            os.fdatasync(file.fileno())
            times.append(time.perf_counter() - start)
    return median(times[500:]) * 1000


def gateway(stage: Stage) -> Iterator[Figure]:
    """small POSTs through the gateway, with the ledger synced, against nginx's proxy_pass and LiteLLM"""
    with serving(stage) as (eke, port, _), proxy(eke.folder, stage.nginx.url) as nginx:
        script, ours = eke.folder / "post.lua", f"http://127.0.0.1:{port}/api/vendor"
        script.write_text(POST)
        (_, theirs, _), (answered, rate, _) = load(script, nginx, 64), load(script, ours, 64)
        (_, _, direct), (more, _, alone) = load(script, stage.nginx.url, 1), load(script, ours, 1)
        if eke.sql("SELECT count(*) FROM requests") < answered + more:
            raise Failure("a request is not in the ledger")
        sync = sync_ms(eke.folder)
        with peers.litellm(eke.folder, stage.nginx.url, KEY) as litellm:
            # The better of two, since its first requests load modules.
            slowest = max(load(script, litellm, 64)[1] for _ in range(2))
    for name, value in {"nginx": theirs, "LiteLLM": slowest, "eke": rate}.items():
        yield Figure(f"{name}, 64 connections, posts/s", value)
    yield Figure("eke ÷ nginx", rate / theirs, at_least=0.5)
    yield Figure("eke ÷ LiteLLM", rate / slowest, at_least=100)
    yield from (Figure("one connection, ms added to the median", alone - direct), Figure("one sync, ms", sync))
    yield Figure("ms added beyond one sync", alone - direct - sync, at_most=0.3)


def streams(stage: Stage) -> Iterator[Figure]:
    """1,000 streams open through the gateway at once"""
    count, most_files = 1000, resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    events: dict[bytes, asyncio.StreamWriter] = {}

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        events[(await reader.readuntil(b"\r\n\r\n")).split()[1]] = writer
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\ndata: open\n\n")

    async def measure() -> tuple[float, float]:
        vendor_port, clients, delays = free_port(), [], []
        server = await asyncio.start_server(answer, "127.0.0.1", vendor_port, backlog=count)
        with serving(stage, f"http://127.0.0.1:{vendor_port}") as (_, port, pid):
            for number in range(count):
                reader, writer = await asyncio.open_connection("127.0.0.1", port)
                head = f"GET /api/vendor/{number} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nAuthorization: Bearer {KEY}\r\n\r\n"
                writer.write(head.encode())
                await asyncio.wait_for(reader.readuntil(b"data: open"), 20)
                clients.append((reader, writer))
            for number, (reader, _) in enumerate(clients):
                start = time.perf_counter()
                events[b"/%d" % number].write(b"data: next\n\n")
                await reader.readuntil(b"data: next")
                delays.append(time.perf_counter() - start)
            peak = peak_mb(pid)
            for writer in events.values():
                writer.close()
            await asyncio.gather(*(writer.wait_closed() for writer in events.values()))
        server.close()
        return peak, median(delays) * 1000

    peak, delay = asyncio.run(measure())
    yield from (Figure("peak MB", peak, at_most=150), Figure("an event, median ms", delay, at_most=1))
