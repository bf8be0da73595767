"""A database with 2 million jobs and 10 million ledger rows."""

import shutil
import time
import urllib.request
from collections.abc import Iterator

from .eke import SINGLE, numbers
from .process import ROOT, free_port
from .stage import Figure, Stage

JOBS = 2_000_000
REQUESTS = 10_000_000


def upgrade(stage: Stage) -> Iterator[Figure]:
    """the upgrade of a format 1 database with 2 million jobs and 10 million ledger rows"""
    with stage.eke(f'{SINGLE}\n[source.things]\napi = "vendor"\n{SINGLE}') as eke:
        for file in eke.folder.glob("eke.db*"):
            file.unlink()
        shutil.copy(ROOT / "tests/data/format-1.db", eke.database)
        jobs, requests = (eke.sql(f"SELECT count(*) FROM {view}") for view in ("queue", "requests"))
        eke.sql(f"""
            INSERT INTO jobs (source, key, lane, weight, due_ms, asked_ms, is_automatic, forced) {numbers(JOBS)}
            SELECT id, printf('%08d', i), 0, 1, 0, 0, 0, 0 FROM n, sources WHERE name = 'things'""")
        eke.sql(f"""
            INSERT INTO ledger (started_at, account, source, kind, keys, status, outcome, cost, cost_basis)
            {numbers(REQUESTS)}
            SELECT datetime(4e9 + i / 4, 'unixepoch'), account, source, kind, keys, status, outcome, cost, cost_basis
            FROM n, ledger WHERE id = 1""")
        eke.expect(1, "PRAGMA user_version")
        usage = eke.run("status")
        eke.expect(2, "PRAGMA user_version")
        eke.expect(jobs + JOBS, "SELECT count(*) FROM queue")
        eke.expect(requests + REQUESTS, "SELECT count(*) FROM requests")
        checking = eke.run("check")
    yield from (Figure("the first status, seconds", usage.seconds), Figure("peak MB", usage.peak_mb))
    yield Figure("check, which reads it all, seconds", checking.seconds)


def views(stage: Stage) -> Iterator[Figure]:
    """the reports, on 2 million jobs and a month's ledger of 10 million real requests"""
    with stage.eke(SINGLE) as eke:
        for day in range(30):
            eke.env["EKE_CLOCK_OFFSET"] = f"{day * 24}h"
            eke.enqueue(333_334, "--force")
            eke.run("run", "--once")
        eke.expect(30 * 333_334, "SELECT count(*) FROM requests")
        eke.enqueue(JOBS, "--force")
        eke.run("pause", "vendor")
        commands = {"status": 250, "explain": 250, "forecast": 1000, "report --since 30d": 1000, "doctor": 1000}
        for command, most in commands.items():
            # doctor exits 1 for the pause.
            yield Figure(f"{command}, ms", eke.run(*command.split(), exits=(0, 1)).seconds * 1000, at_most=most)
        port, client = free_port(), urllib.request.build_opener(urllib.request.ProxyHandler({}))
        client.addheaders = list(eke.authorization().items())
        with eke.worker(port):
            for path in ("/metrics", "/"):
                start = time.perf_counter()
                with client.open(f"http://127.0.0.1:{port}{path}") as response:
                    response.read()
                yield Figure(f"GET {path}, ms", (time.perf_counter() - start) * 1000, at_most=250)
