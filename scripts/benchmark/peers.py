"""Builds or installs what is in `scripts/peers`, and runs each at the best of its settings."""

import json
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from .process import ROOT, Failure, free_port, run, running

TARGET = Path(os.environ.get("EKE_PEERS_TARGET", ROOT / "target/peers")).resolve()

# Which is best depends on the machine and the backlog, so each is tried once before the runs that count.
SETTINGS: dict[str, list[dict[str, str]]] = {
    "honker": [
        {"CONCURRENCY": str(threads), "BATCH": str(batch)} for threads in (4, 8) for batch in (1000, 4000, 12500)
    ],
    "effectum": [{"CONCURRENCY": str(jobs)} for jobs in (64, 256, 1024)],
    "ceiling": [{"CONCURRENCY": str(threads)} for threads in (4, 8, 16)],
}


@cache
def driver(peer: str) -> Path:
    manifest = ROOT / "scripts/peers" / peer / "Cargo.toml"
    print(f"building {peer}", file=sys.stderr)
    run(["cargo", "build", "--release", "--locked", "--manifest-path", manifest, "--target-dir", TARGET])
    return TARGET / "release" / f"{peer}-driver"


def rates(peer: str, url: str, count: int, work: Path, settings: dict[str, str]) -> dict[str, float]:
    """Keys a second for "drain" and "enqueue". A driver fails unless it stored every key."""
    os.sync()
    with tempfile.TemporaryDirectory(dir=work) as folder:
        output = run([driver(peer), f"{url}/item/", str(count), folder], settings).output
    return {name: float(rate) for name, rate in json.loads(output).items()}


@cache
def best_settings(peer: str, url: str, count: int, work: Path) -> dict[str, str]:
    best = max(SETTINGS[peer], key=lambda settings: rates(peer, url, count, work, settings)["drain"])
    print(f"{peer} is best for {count:,} keys with {best}", file=sys.stderr)
    return best


@cache
def installed(peer: str) -> Path:
    """The programs of a Python environment that holds this peer alone."""
    print(f"installing {peer}", file=sys.stderr)
    run([sys.executable, "-m", "venv", TARGET / peer])
    requirements = ROOT / "scripts/peers" / peer / "requirements.txt"
    run([TARGET / peer / "bin/pip", "install", "--disable-pip-version-check", "-r", requirements])
    return TARGET / peer / "bin"


def dlt(url: str, first_page: int, has_children: bool, items: int, work: Path) -> float:
    """Seconds for a download."""
    with tempfile.TemporaryDirectory(dir=work) as folder:
        command = [installed("dlt") / "python", ROOT / "scripts/peers/dlt/driver.py"]
        settings = {"RUNTIME__DLTHUB_TELEMETRY": "false", "DLT_DATA_DIR": folder}
        output = run([*command, url, str(first_page), folder, *["--children"] * has_children], settings).output
    if (result := json.loads(output))["items"] != items:
        raise Failure(f"dlt stored {result['items']} items, not {items}")
    return float(result["seconds"])


@contextmanager
def litellm(folder: Path, upstream: str, key: str) -> Iterator[str]:
    """Its proxy, with a worker for each core, no database and no log. It reads its own copies of the lists that it would otherwise fetch."""
    model = {"model": "openai/small", "api_base": upstream, "api_key": "a-dummy"}
    config = {
        "model_list": [{"model_name": "small", "litellm_params": model}],
        "general_settings": {"master_key": key},
        "litellm_settings": {"telemetry": False},
    }
    # It imports modules from two levels above its working folder, so that must be one of ours.
    cwd = folder / "litellm/work"
    cwd.mkdir(parents=True)
    (folder / "litellm.yaml").write_text(json.dumps(config))
    lists = ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES")
    env = {"LITELLM_MODE": "PRODUCTION", "LITELLM_LOG": "ERROR"} | {f"LITELLM_LOCAL_{name}": "True" for name in lists}
    port = free_port()
    options = ["--host", "127.0.0.1", "--port", str(port), "--num_workers", str(os.cpu_count())]
    with running([installed("litellm") / "litellm", "--config", folder / "litellm.yaml", *options], port, env, cwd):
        yield f"http://127.0.0.1:{port}"
