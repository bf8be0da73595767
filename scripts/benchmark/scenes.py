"""What is measured, and the target for each figure. A scene makes one run; `main` repeats it."""

import shutil
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from http.client import HTTPConnection
from itertools import pairwise
from statistics import median

from .downloads import download
from .eke import BY_KEY, BY_POSITION, LOGGED, SINGLE, pages
from .gateway import gateway, streams
from .large import upgrade, views
from .process import Failure, Usage, cpu_seconds, free_port, peak_mb, run
from .shapes import batched, disk, wide
from .stage import Figure, Scene, Stage
from .vendor import BATCH, item, stopwatch

MAX_MB = 64


def compare(stage: Stage, count: int, races: dict[str, tuple[str, dict[str, float | None]]]) -> Iterator[Figure]:
    """Each race is a request for eke, and the least ratio to each peer."""
    names = dict.fromkeys(peer for _, targets in races.values() for peer in targets)
    rates = {peer: stage.peer(peer, count)["drain"] for peer in names}
    yield from (Figure(f"{peer}, keys/s", rate) for peer, rate in rates.items())
    for name, (request, targets) in races.items():
        rate = count / stage.drain(request, count).seconds
        yield Figure(f"eke, {name}, keys/s", rate)
        yield from (Figure(f"{name} ÷ {peer}", rate / rates[peer], least) for peer, least in targets.items())


def drain(stage: Stage) -> Iterator[Figure]:
    """100,000 keys fetched and stored, one and 100 a request"""
    races: dict[str, tuple[str, dict[str, float | None]]] = {
        "one a request": (SINGLE, {"honker": 1.2, "effectum": 3, "ceiling": None}),
        "100 by position": (BY_POSITION, {"honker": 8}),
        "100 by key": (BY_KEY, {"honker": 8}),
    }
    return compare(stage, 100_000, races)


def backlog(stage: Stage) -> Iterator[Figure]:
    """500,000 keys, one a request"""
    return compare(stage, 500_000, {"one a request": (SINGLE, {"honker": 2})})


def enqueue(stage: Stage) -> Iterator[Figure]:
    """enqueue --file with 100,000 keys"""
    count = 100_000
    theirs = stage.peer("effectum", count)["enqueue"]
    with stage.eke(SINGLE) as eke:
        ours = count / eke.enqueue(count).seconds
    yield from (Figure("effectum, keys/s", theirs), Figure("eke, keys/s", ours))
    yield Figure("eke ÷ effectum", ours / theirs, at_least=4)


def flatness(stage: Stage, name: str, request: str, count: int) -> Iterator[Figure]:
    small = 200_000 / stage.drain(request, 200_000).seconds
    large = stage.drain(request, count)
    yield Figure(f"{name}, 200,000 keys, keys/s", small)
    yield Figure(f"{name}, {count:,} keys, keys/s", count / large.seconds)
    yield Figure(f"{name}, large ÷ small", count / large.seconds / small, at_least=0.8)
    yield Figure(f"{name}, peak MB", large.peak_mb, at_most=MAX_MB)


def flat(stage: Stage) -> Iterator[Figure]:
    """draining 2 million keys, against 200,000"""
    yield from flatness(stage, "100 a request", BY_POSITION, 2_000_000)
    yield from flatness(stage, "one a request", SINGLE, 2_000_000)


def flat_20m(stage: Stage) -> Iterator[Figure]:
    """draining 20 million keys, against 200,000; needs about 10 GB of disk"""
    return flatness(stage, "100 a request", BY_POSITION, 20_000_000)


def get(stage: Stage) -> Iterator[Figure]:
    """a cached get as a whole process, against the sqlite3 shell"""
    key, shell = "00054321", shutil.which("sqlite3") or "sqlite3"
    select = f"SELECT body FROM items WHERE source = 'items' AND key = '{key}'"
    with stage.eke(BY_KEY) as eke:
        eke.drain(100_000, BATCH)
        pairs = [(eke.run("get", "items", key), run([shell, eke.database, select])) for _ in range(200)]
    if not all(item(key) in usage.output for pair in pairs for usage in pair):
        raise Failure(f"the item {key} was not printed")
    ours, theirs = (median(pair[side].seconds for pair in pairs) for side in (0, 1))
    yield from (Figure("sqlite3, ms", theirs * 1000), Figure("eke, ms", ours * 1000))
    yield Figure("eke ÷ sqlite3", ours / theirs, at_most=2)


def bulk(stage: Stage) -> Iterator[Figure]:
    """download, import, export and enrich of a million items"""
    count = 1_000_000

    def figures(name: str, usage: Usage, least: int) -> Iterator[Figure]:
        yield Figure(f"{name}, items/s", count / usage.seconds, at_least=least)
        yield Figure(f"{name}, peak MB", usage.peak_mb, at_most=MAX_MB)

    with stage.eke(pages(count)) as eke:
        yield from figures("download", eke.run("download", "items"), 150_000)
        eke.expect_stored(count)
    with stage.eke(SINGLE) as eke:
        feed = eke.file(item(f"{key:08}") for key in range(count))
        yield from figures("import", eke.run("import", "items", feed), 400_000)
        eke.expect_stored(count)
        exported = eke.folder / "exported"
        exporting = eke.run("export", "items", into=exported)
        yield from figures("export", exporting, 400_000)
        with exported.open("rb") as lines:
            if sum(1 for _ in lines) != count:
                raise Failure("the export is not complete")
        # In another order than the cache's, as a user's file would be.
        rows = eke.file(f'{{"id":"{key * 7919 % count:08}"}}' for key in range(count))
        enriching = eke.run("enrich", "items", rows, "--column", "id", "--select", "same=$.id", into=exported)
        yield from figures("enrich", enriching, 200_000)
        yield Figure("enrich ÷ export", exporting.seconds / enriching.seconds, at_least=0.5)


def latency(stage: Stage) -> Iterator[Figure]:
    """from a script's get to the request at the vendor, with an idle worker"""
    starts, waits = [], []
    with stopwatch() as (url, arrivals), stage.eke(SINGLE, url=url) as eke, eke.worker():
        for key in range(50):
            # Uneven pauses, so as not to keep step with a worker that polls.
            time.sleep(0.2 + key * 0.0037)
            starts.append(eke.run("--version").seconds)
            start = time.perf_counter()
            eke.run("get", "items", f"{key:08}")
            waits.append(arrivals.get(timeout=5) - start)
    yield Figure("process start, ms", median(starts) * 1000)
    yield Figure("beyond process start, ms", (median(waits) - median(starts)) * 1000, at_most=5)


def idle(stage: Stage) -> Iterator[Figure]:
    """the CPU that an idle worker uses"""
    seconds = 10
    with stage.eke(SINGLE) as eke, eke.worker() as pid:
        time.sleep(2)
        before = cpu_seconds(pid)
        time.sleep(seconds)
        yield Figure("% of a core", (cpu_seconds(pid) - before) / seconds * 100, at_most=0.2)


def rates(stage: Stage) -> Iterator[Figure]:
    """rates of 1, 120 and 5,000 a second, as the vendor sees them"""
    for rate in (1, 120, 5000):
        with stage.eke(LOGGED, f"{rate}/s") as eke:
            eke.drain(rate * 10, 1)
        arrivals = stage.nginx.take_arrivals()
        burst = 1 + rate * 0.02
        steady = arrivals[int(burst) - 1 :]
        held = (len(steady) - 1) / (steady[-1] - steady[0])
        yield Figure(f"{rate}/s, % off", abs(held / rate - 1) * 100, at_most=1)
        # The most by which any stretch ran ahead of rate and burst. The 10 ms allow for timers and for nginx's clock.
        level = peak = 1.0
        for before, arrival in pairwise(arrivals):
            level = max(0, level - (arrival - before) * rate) + 1
            peak = max(peak, level)
        yield Figure(f"{rate}/s, ms ahead", max(0, peak - burst) / rate * 1000, at_most=10)


def producers(stage: Stage) -> Iterator[Figure]:
    """30 clients post 12,000 keys a second in all, while the worker holds 120 requests a second"""
    clients, offered, rate, seconds, port = 30, 12_000, 120, 20, free_port()
    total = offered * seconds
    with stage.eke(LOGGED, f"{rate}/s") as eke:
        with eke.worker(port), ThreadPoolExecutor(clients) as pool:
            start = time.time()
            posts = [(start + first / offered, range(first, first + BATCH)) for first in range(0, total, BATCH)]
            shares = pool.map(partial(eke.post, port), (posts[client::clients] for client in range(clients)))
            waits = sorted(wait for share in shares for wait in share)
            end = time.time()
        eke.expect(total, "SELECT (SELECT count(*) FROM queue) + (SELECT count(*) FROM items)")
    # The first second holds the burst. A count over the rest also shows a worker that stalls at either end.
    held = sum(start + 1 <= arrival < end for arrival in stage.nginx.take_arrivals()) / (end - start - 1)
    yield Figure("keys taken/s", total / (end - start), at_least=offered * 0.99)
    yield Figure("a post, median ms", median(waits) * 1000)
    yield Figure("a post, 99th percentile ms", waits[len(waits) * 99 // 100] * 1000)
    yield Figure(f"{rate}/s, % off", abs(held / rate - 1) * 100, at_most=1)


def stalled(stage: Stage) -> Iterator[Figure]:
    """100 readers of /changes that take the start of a long feed, and then nothing"""
    port = free_port()
    with stage.eke(pages(200_000)) as eke:
        eke.run("download", "items")
        with eke.worker(port) as pid, ExitStack() as readers:
            for _ in range(100):
                reader = readers.enter_context(closing(HTTPConnection("127.0.0.1", port, timeout=60)))
                reader.request("GET", "/v1/sources/items/changes", headers=eke.authorization())
                if b'"seq":1,' not in readers.enter_context(reader.getresponse()).readline():
                    raise Failure("a reader did not get the first item")
            # The worker goes on until every socket's buffer is full.
            time.sleep(2)
            yield Figure("peak MB", peak_mb(pid), at_most=100)


USUAL: list[Scene] = [
    drain,
    enqueue,
    flat,
    get,
    bulk,
    download,
    latency,
    idle,
    rates,
    producers,
    stalled,
    gateway,
    streams,
    batched,
    wide,
    disk,
    upgrade,
]
# Run only when named, and only once.
SLOW: list[Scene] = [backlog, flat_20m, views]
