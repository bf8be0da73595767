"""The vendors: nginx, answering from its config alone so that it costs little, and a stopwatch."""

import queue
import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from .process import free_port, running

BATCH = 100
# Of each item.
CHILDREN = 5
# Pages count up to this one, which is empty, as are those after it.
END_PAGE = 2_000_000
COMPLETION = (
    '{"id":"1","object":"chat.completion","created":1,"model":"small","choices":[{"index":0,"finish_reason":"stop",'
    '"message":{"role":"assistant","content":"Yes."}}],"usage":{"prompt_tokens":5,"completion_tokens":2,"total_tokens":7}}'
)


def item(key: str) -> str:
    """200 bytes with a key of 8."""
    return f'{{"id":"{key}","score":42,"text":"{"x" * 162}"}}'


def answer_array(keys: list[str], before: str = "", after: str = "") -> str:
    """nginx takes at most 4 kB in one string, so the array is put together from parts."""
    parts = [",".join(map(item, keys[at : at + 10])) for at in range(0, len(keys), 10)]
    sets = "".join(f"set $part{number} '{part}';\n" for number, part in enumerate(parts))
    return f"{sets}return 200 '{before}[{','.join(f'$part{number}' for number in range(len(parts)))}]{after}';"


def config(port: int) -> str:
    captures = "".join(rf"(?<k{number}>\d*+)(?:,|%2C)?+" for number in range(BATCH))
    nodes = answer_array([f"{number:08}" for number in range(BATCH)], '{"data":{"nodes":', "}}")
    temporary = "".join(f"{kind}_temp_path .;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    return f"""
        daemon off; master_process off; pid nginx.pid; error_log stderr;
        events {{ worker_connections 2048; }}
        http {{
            {temporary}
            access_log off; log_format arrival $msec; default_type application/json;
            keepalive_requests 100000000; variables_hash_max_size 4096; variables_hash_bucket_size 128;
            open_file_cache max=4; sendfile on; tcp_nopush on; etag off;
            server {{
                listen 127.0.0.1:{port} backlog=2048;
                location ~ ^/item/(.+) {{ return 200 '{item("$1")}'; }}
                location ~ ^/logged/(.+) {{ access_log arrivals.log arrival; return 200 '{item("$1")}'; }}
                location ~ ^/children/(?<parent>.+) {{ {answer_array([f"${{parent}}{n}" for n in range(CHILDREN)])} }}
                location = /chat/completions {{ return 200 '{COMPLETION}'; }}
                location = /by-position {{ alias batch.json; }}
                location /large/ {{ root .; try_files /large.json =404; }}
                location = /graphql {{ {nodes} }}
                location = /by-key {{
                    if ($arg_ids !~ "^{captures}$") {{ return 400; }}
                    {answer_array([f"$k{number}" for number in range(BATCH)])}
                }}
                location = /pages {{
                    if ($arg_page !~ ^1) {{ return 200 '[]'; }}
                    {answer_array([f"${{arg_page}}{number:02}" for number in range(BATCH)])}
                }}
            }}
        }}"""


@dataclass(frozen=True)
class Nginx:
    url: str
    log: Path

    def take_arrivals(self) -> list[float]:
        """When each request under /logged/ arrived since the last call, in seconds."""
        arrivals = [float(line) for line in self.log.read_text().split()]
        self.log.write_text("")
        return arrivals


@contextmanager
def nginx(folder: Path) -> Iterator[Nginx]:
    port = free_port()
    (folder / "nginx.conf").write_text(config(port))
    (folder / "batch.json").write_text(f"[{','.join(item(f'{number:08}') for number in range(BATCH))}]")
    (folder / "large.json").write_text(f'{{"parts":[{",".join([item("00000000")] * 250)}]}}')
    program = shutil.which("nginx") or "/usr/sbin/nginx"
    with running([program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"], port):
        yield Nginx(f"http://127.0.0.1:{port}", folder / "arrivals.log")


@contextmanager
def stopwatch() -> Iterator[tuple[str, queue.Queue[float]]]:
    """A vendor's URL, and the `perf_counter` of each request to it. nginx logs only whole milliseconds."""
    arrivals: queue.Queue[float] = queue.Queue()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self) -> None:
            arrivals.put(time.perf_counter())
            body = item(self.path.rpartition("/")[2])
            self.wfile.write(f"HTTP/1.1 200 OK\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", arrivals
        finally:
            server.shutdown()
