"""What a scene is given, and what it gives back."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from . import peers
from .eke import SINGLE, Eke
from .process import Usage
from .vendor import BATCH, Nginx


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    at_least: float | None = None
    at_most: float | None = None


@dataclass(frozen=True)
class Stage:
    binary: Path
    work: Path
    nginx: Nginx
    concurrency: int | None

    @contextmanager
    def eke(self, request: str, rate: str = "unlimited", url: str | None = None, api: str = "") -> Iterator[Eke]:
        api += f'\nrate = "{rate}"' + (f"\nconcurrency = {self.concurrency}" if self.concurrency else "")
        with tempfile.TemporaryDirectory(dir=self.work) as folder:
            yield Eke(self.binary, Path(folder), url or self.nginx.url, request, api)

    def drain(self, request: str, count: int) -> Usage:
        with self.eke(request) as eke:
            return eke.drain(count, 1 if request == SINGLE else BATCH)

    def peer(self, name: str, count: int) -> dict[str, float]:
        job = (name, self.nginx.url, count, self.work)
        return peers.rates(*job, peers.best_settings(*job))


Scene = Callable[[Stage], Iterator[Figure]]
