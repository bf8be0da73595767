"""Inputs of other shapes, and what rows take on disk."""

import random
import time
from collections.abc import Iterator

from .eke import BY_POSITION, GRAPHQL, LARGE, SINGLE, Eke, numbers
from .stage import Figure, Stage

COUNT = 100_000


def drained(eke: Eke, count: int = COUNT) -> float:
    """Keys a second."""
    seconds = eke.run("run", "--once").seconds
    eke.expect(count, "SELECT count(*) FROM items")
    return count / seconds


def random_keys(bits: int, count: int) -> Iterator[str]:
    dice = random.Random(bits)
    return (f"{dice.getrandbits(bits):0{bits // 4}x}" for _ in range(count))


def batched(stage: Stage) -> Iterator[Figure]:
    """other shapes at 100 keys a request, as shares of the speed of first looks at keys in order"""
    count, dice = 3 * COUNT, random.Random(1)
    with stage.eke(BY_POSITION) as eke:
        eke.enqueue(count)
        usual = drained(eke, count)
        yield Figure("keys in order, keys/s", usual)
        eke.enqueue(count, "--force")
        yield Figure("refreshes", drained(eke, count) / usual, at_least=0.8)
    with stage.eke(BY_POSITION) as eke:
        rows = (f"{key},{int(dice.paretovariate(0.5))}" for key in random_keys(128, count))
        eke.run("enqueue", "items", "--column", "key,weight", "--file", eke.file(["key,weight", *rows]))
        yield Figure("random keys with many weights", drained(eke, count) / usual, at_least=0.8)
    with stage.eke(GRAPHQL) as eke:
        eke.enqueue(count)
        yield Figure("GraphQL", drained(eke, count) / usual)
    with stage.eke(BY_POSITION) as eke:
        eke.enqueue(count)
        eke.run("enqueue", "items", "--at", "2100-01-01", "--file", eke.file(random_keys(128, 10 * COUNT)))
        yield Figure("a million more that are not due", drained(eke, count) / usual)


def wide(stage: Stage) -> Iterator[Figure]:
    """other shapes at one key a request, as shares of the speed of one source with one account"""
    usual = COUNT / stage.drain(SINGLE, COUNT).seconds
    yield Figure("one source and account, keys/s", usual)
    with stage.eke(SINGLE, api="\n".join(f'account.a{number}.token_file = "token"' for number in range(200))) as eke:
        eke.enqueue(COUNT)
        yield Figure("200 accounts", drained(eke) / usual, at_least=0.8)
    sources = (f'[source.s{number}]\napi = "vendor"\n{SINGLE}' for number in range(500))
    with stage.eke("\n".join([SINGLE, *sources])) as eke:
        start = time.perf_counter()
        eke.sql(f"INSERT INTO enqueue (source, key) {numbers(COUNT)} SELECT 's' || (i % 500), i FROM n")
        yield Figure("500 sources, INSERT INTO enqueue, keys/s", COUNT / (time.perf_counter() - start))
        yield Figure("500 sources", drained(eke) / usual, at_least=0.8)
    with stage.eke(SINGLE) as eke:
        eke.run("enqueue", "items", "--file", eke.file(random_keys(4000, COUNT // 5)))
        yield Figure("keys of 1,000 bytes", drained(eke, COUNT // 5) / usual)
    with stage.eke(LARGE) as eke:
        eke.enqueue(COUNT // 20)
        yield Figure("items of 50 kB", drained(eke, COUNT // 20) / usual)


def disk(stage: Stage) -> Iterator[Figure]:
    """bytes on disk, indexes included, for keys of 8 bytes and items of 200"""

    def size(eke: Eke, table: str) -> float:
        return eke.sql(f"SELECT sum(pgsize) FROM dbstat JOIN sqlite_schema USING (name) WHERE tbl_name = '{table}'")

    count, largest = 5 * COUNT, 0
    with stage.eke(SINGLE) as eke:
        eke.enqueue(count)
        yield Figure("a job", size(eke, "jobs") / count)
        with eke.worker():
            time.sleep(1)
            while eke.sql("SELECT EXISTS (SELECT 1 FROM queue)"):
                largest = max(largest, (eke.folder / "eke.db-wal").stat().st_size)
                time.sleep(0.1)
        yield from (Figure("an item", size(eke, "answers") / count), Figure("a request", size(eke, "ledger") / count))
    yield Figure("the WAL at full load, MB", largest / 2**20)
