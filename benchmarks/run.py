"""Time recutils and its peers side by side, each in a new process, and write one table."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from contenders import TASKS, THREADS

import recutils as ru
from recutils.data.simulation import simulate_ratings

HERE = Path(__file__).parent
MEMORY, SECONDS = 12e9, 300
HEAD = "| data | task | library | first call, s | warm, s | accuracy | we are faster by |\n"
HEAD += "|---|---|---|--:|--:|---|--:|"


def save(name: str, path: Path) -> None:
    ratings = (
        simulate_ratings(8000, 2500, 400_000, seed=2027) if name == "generated" else ru.load_dataset(name)
    )
    halves = ru.random_split(ru.Ratings.from_frame(ratings.to_frame()), 0.1)
    user, item, rating = (
        np.concatenate([getattr(half, part) for half in halves]) for part in ("user", "item", "value")
    )
    np.savez(path, user=user, item=item, rating=rating, trained=len(halves.train))


def measure(python: str, data: Path, task: str, library: str) -> dict[str, Any] | str:
    """The measurements, or why there are none."""
    out, log = data.with_suffix(".json"), data.with_suffix(".log")
    threads = {f"{name}_NUM_THREADS": str(THREADS) for name in ("OMP", "OPENBLAS", "MKL", "NUMBA", "LK")}
    with log.open("w") as output:
        command = [python, str(HERE / "measure.py"), str(data), task, library, str(out)]
        process = psutil.Popen(command, env=os.environ | threads, stdout=output, stderr=subprocess.STDOUT)
        deadline = time.monotonic() + SECONDS
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                if (large := process.memory_info().rss > MEMORY) or time.monotonic() > deadline:
                    process.kill()
                    process.wait()
                    return f"stopped at {MEMORY / 1e9:.0f} GB" if large else f"stopped at {SECONDS} s"
            time.sleep(0.1)
    if process.returncode == 0:
        return json.loads(out.read_text())
    reason = (log.read_text().strip().splitlines() or ["killed"])[-1]
    print(reason, file=sys.stderr)
    return "refused: too large" if "memory" in reason.lower() else "failed"


def row(name: str, task: str, library: str, result: Any, ours: Any) -> str:
    if isinstance(result, str):
        return f"| {name} | {task} | {library} | | | {result} | |"
    ratio = "" if result is ours or isinstance(ours, str) else f"{result['warm'] / ours['warm']:.1f}x"
    times = f"{result['first']:.1f} | {result['warm']:.3g}"
    return f"| {name} | {task} | {library} | {times} | {result['accuracy']} | {ratio} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", default=["ml-1m", "ml-100k", "epinions", "generated"])
    parser.add_argument("--tasks", nargs="+", default=list(TASKS), choices=list(TASKS))
    parser.add_argument("--peers", default=".venv-peers/bin/python", help="the peers' interpreter")
    parser.add_argument("--out", default="out/benchmarks.md", type=Path)
    arguments, lines = parser.parse_args(), [HEAD]
    print(HEAD)
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder) / "data.npz"
        for name in arguments.data:
            save(name, data)
            for task in arguments.tasks:
                if name == arguments.data[0]:
                    measure(sys.executable, data, task, "recutils")  # fills Numba's cache on disk
                results: dict[str, Any] = {}
                for library in TASKS[task]:
                    python = sys.executable if library == "recutils" else arguments.peers
                    results[library] = measure(python, data, task, library)
                    lines.append(row(name, task, library, results[library], results["recutils"]))
                    print(lines[-1], flush=True)
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    arguments.out.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
