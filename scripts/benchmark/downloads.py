"""Downloads, beside dlt's rest_api source."""

from collections.abc import Iterator

from . import peers
from .eke import first_page, pages
from .stage import Figure, Stage
from .vendor import CHILDREN

CHILD = """
[source.children]
api = "vendor"
from = { source = "items" }
download = { path = "/children/{scope}" }
"""


def race(stage: Stage, name: str, count: int, has_children: bool, least: int) -> Iterator[Figure]:
    total = count * (1 + CHILDREN * has_children)
    theirs = total / peers.dlt(stage.nginx.url, first_page(count), has_children, total, stage.work)
    with stage.eke(pages(count) + CHILD * has_children) as eke:
        ours = total / eke.run("download", "items").seconds
        eke.expect_stored(total)
    yield from (Figure(f"{name}, dlt, items/s", theirs), Figure(f"{name}, eke, items/s", ours))
    yield Figure(f"{name}, eke ÷ dlt", ours / theirs, at_least=least)


def download(stage: Stage) -> Iterator[Figure]:
    """a download of 200,000 items, and one of 10,000 items that each have a page of children, against dlt"""
    yield from race(stage, "pages", 200_000, False, 20)
    yield from race(stage, "children", 10_000, True, 10)
