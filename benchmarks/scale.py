"""Time and peak memory on simulated Netflix-shaped files, as CSV: `scale.py FOLDER [SHARE OF FULL SIZE]`."""

import os
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from time import perf_counter

import numpy as np

import recutils as ru
from recutils.data.netflix import write_netflix

MODELS = [
    ru.ItemMean(),
    ru.Baseline(),
    ru.ItemKNN(),
    ru.SlopeOne(),
    ru.BiasedMF(),
    ru.SVDpp(),
    ru.CoClustering(),
    ru.PureSVD(),
]


def report(step: str, start: float, result: str = "") -> None:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6  # Linux counts kB
    print(f"{step},{perf_counter() - start:.1f},{peak:.1f},{result}", flush=True)


def main(folder: Path, share: float) -> None:
    if not (folder / "netflix").exists():
        sizes = {"users": int(480_189 * share), "count": int(1e8 * share), "probe": int(1.4e6 * share)}
        with ProcessPoolExecutor(1) as apart:  # so that writing does not count toward the peak
            apart.submit(write_netflix, folder / "netflix", **sizes).result()
    os.environ["RECUTILS_DATA"] = str(folder)
    print("step,seconds,peak GB so far,result")
    start = perf_counter()
    train, probe = ru.load_split("netflix", "probe")
    report("read and split off the probe", start, f"{len(train)} and {len(probe)} ratings")
    pairs = probe.to_frame()
    for model in MODELS:
        start = perf_counter()
        fitted = model.fit(train)
        scores = (fitted.predict if model.predicts_ratings else fitted.score)(pairs["user"], pairs["item"])
        rmse = np.sqrt(np.mean((scores - probe.value) ** 2))
        report(model.label, start, f"RMSE {rmse:.4f}" if model.predicts_ratings else "")
        del fitted


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]) if sys.argv[2:] else 1)
