"""Drives eke as a user does: through its config, its commands and its SQL."""

import json
import os
import sqlite3
import time
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, closing
from http.client import HTTPConnection
from pathlib import Path

from .process import Failure, Usage, run, running
from .vendor import BATCH, END_PAGE

SINGLE = 'lookup = { path = "/item/{key}" }'
LOGGED = 'lookup = { path = "/logged/{key}" }'
BY_POSITION = 'lookup = { path = "/by-position", query = { ids = "{keys}" }, match = "position" }'
BY_KEY = 'lookup = { path = "/by-key", query = { ids = "{keys}" } }'
LARGE = 'lookup = { path = "/large/{key}" }'
GRAPHQL = """[source.items.lookup]
path = "/graphql"
graphql = "query($ids: [ID!]!) { nodes(ids: $ids) { id } }"
variables = { ids = "{keys}" }
items = "$.data.nodes"
match = "position"
"""


def first_page(items: int) -> int:
    return END_PAGE - items // BATCH


def pages(items: int) -> str:
    return f'download = {{ path = "/pages", query = {{ page = "{{page}}" }}, first_page = {first_page(items)} }}'


def numbers(count: int) -> str:
    """SQL for a table `n`, whose column `i` counts from 1."""
    return f"WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count})"


class Eke:
    """A new database in `folder`, with one source named `items`. `api` holds lines for its api."""

    def __init__(self, binary: Path, folder: Path, url: str, request: str, api: str) -> None:
        self.binary = binary
        self.folder = folder
        self.database = folder / "eke.db"
        self.env = {"EKE_CONFIG": str(folder / "eke.toml")}
        (folder / "token").write_text("a-secret-for-the-benchmark-only")
        (folder / "eke.toml").write_text(
            f'listen_token_file = "token"\n[api.vendor]\nurl = "{url}"\n{api}\n'
            f'[source.items]\napi = "vendor"\nttl = "7d"\n{request}\n'
        )
        self.run("check")

    def run(self, *arguments: str | Path, into: Path | None = None, exits: Sequence[int] = (0,)) -> Usage:
        return run([self.binary, *arguments], self.env, into, exits)

    def worker(self, port: int | None = None) -> AbstractContextManager[int]:
        listen = ["--listen", f"127.0.0.1:{port}"] if port else []
        return running([self.binary, "run", *listen], port, self.env)

    def authorization(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {(self.folder / 'token').read_text()}"}

    def post(self, port: int, batches: Iterable[tuple[float, range]]) -> list[float]:
        """One client of the listener, which posts each batch of keys at its time. Gives how long each post took."""
        headers, waits = self.authorization(), []
        with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
            for due, keys in batches:
                body = json.dumps([f"{key:08}" for key in keys]).encode()
                time.sleep(max(0, due - time.time()))
                start = time.perf_counter()
                connection.request("POST", "/v1/sources/items/enqueue", body, headers)
                if (answer := json.load(connection.getresponse())) != {"keys": len(keys)}:
                    raise Failure(f"a post was answered with {answer}")
                waits.append(time.perf_counter() - start)
        return waits

    def file(self, lines: Iterable[str]) -> Path:
        path = self.folder / "input"
        with path.open("w") as file:
            file.writelines(f"{line}\n" for line in lines)
        os.sync()
        return path

    def enqueue(self, count: int, *options: str) -> Usage:
        """The same keys as the peers' drivers make."""
        usage = self.run("enqueue", "items", "--file", self.file(f"{key:08}" for key in range(count)), *options)
        self.expect(count, "SELECT count(*) FROM queue")
        return usage

    def drain(self, count: int, batch: int) -> Usage:
        self.enqueue(count)
        usage = self.run("run", "--once")
        self.expect_stored(count)
        self.expect(count // batch, "SELECT count(*) FROM requests WHERE outcome = 'ok'")
        return usage

    def expect_stored(self, count: int) -> None:
        self.expect(count, "SELECT count(*) FROM items WHERE status = 'found' AND length(body) >= 200")
        self.expect(0, "SELECT count(*) FROM queue")

    def sql(self, statement: str) -> int:
        """The first value that it gives, or 0."""
        with closing(sqlite3.connect(self.database)) as database, database:
            return int((database.execute(statement).fetchone() or [0])[0])

    def expect(self, count: int, query: str) -> None:
        if (found := self.sql(query)) != count:
            raise Failure(f"{query} gives {found}, not {count}")
        # What one step has left to be written must not slow the commits of the next.
        os.sync()
