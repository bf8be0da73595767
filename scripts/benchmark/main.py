"""Runs the scenes that were asked for, and prints the median of each figure beside its target."""

import argparse
import os
import sys
import tempfile
from pathlib import Path
from statistics import median

from .process import ROOT, Failure, run
from .scenes import SLOW, USUAL
from .stage import Figure, Scene, Stage
from .vendor import nginx

SCENES = {scene.__name__.replace("_", "-"): scene for scene in USUAL + SLOW}


def arguments() -> argparse.Namespace:
    scenes = (f"  {name:10}{scene.__doc__}{' (only when named)' * (scene in SLOW)}" for name, scene in SCENES.items())
    parser = argparse.ArgumentParser(
        description="Measures eke beside its peers. Exits 1 if a target is missed, and 2 if a scene fails.",
        epilog="scenes:\n"
        + "\n".join(scenes)
        + "\n\nThe peers are built or installed in $EKE_PEERS_TARGET, or target/peers.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("scenes", nargs="*", metavar="SCENE")
    parser.add_argument("--eke", type=Path, help="the binary to measure (default: build a release)")
    parser.add_argument("--runs", type=int, default=3, help="how often each scene runs (default: 3)")
    parser.add_argument("--concurrency", type=int, help="eke's concurrency (default: its own)")
    parser.add_argument("--work", type=Path, default=ROOT / "target", help="a folder on the disk to measure")
    parsed = parser.parse_args()
    if unknown := set(parsed.scenes) - set(SCENES):
        parser.error(f"no scene is named {unknown.pop()}; choose from {', '.join(SCENES)}")
    return parsed


def release() -> Path:
    print("building eke", file=sys.stderr)
    target = ROOT / "target"
    run(["cargo", "build", "--release", "--locked", "--manifest-path", ROOT / "Cargo.toml", "--target-dir", target])
    return target / "release/eke"


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.2f}"


def report(runs: tuple[Figure, ...]) -> bool:
    """Prints one figure over all runs. False if its median misses the target."""
    figure, values = runs[0], [figure.value for figure in runs]
    value, met, target = median(values), True, ""
    if figure.at_least is not None:
        met, target = value >= figure.at_least, f"at least {figure.at_least:,}"
    if figure.at_most is not None:
        met, target = value <= figure.at_most, f"at most {figure.at_most:,}"
    spread = f"{number(min(values))} to {number(max(values))}"
    verdict = target and f"{target}: {'met' if met else 'MISSED'}"
    print(f"  {figure.name:42}{number(value):>10}  {spread:24}{verdict}".rstrip(), flush=True)
    return met


def play(scene: Scene, stage: Stage, runs: int) -> int:
    """The exit status that this scene calls for."""
    print(f"\n{scene.__doc__}", flush=True)
    try:
        results = [list(scene(stage)) for _ in range(1 if scene in SLOW else runs)]
    except Failure as failure:
        print(f"  FAILED: {failure}", flush=True)
        return 2
    met = [report(figure) for figure in zip(*results, strict=True)]
    return 0 if all(met) else 1


def main() -> int:
    options = arguments()
    binary = options.eke.resolve() if options.eke else release()
    options.work.mkdir(parents=True, exist_ok=True)
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}; medians and ranges of {options.runs} runs")
    with tempfile.TemporaryDirectory(prefix="bench-", dir=options.work.resolve()) as work, nginx(Path(work)) as vendor:
        stage = Stage(binary, Path(work), vendor, options.concurrency)
        return max([play(scene, stage, options.runs) for scene in [SCENES[name] for name in options.scenes] or USUAL])
