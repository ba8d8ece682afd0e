"""Study 1's experiments: the published GA, and the audit of it."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pandas as pd

from recutils.data.ratings import Ratings
from recutils.evaluation.intervals import DRAWS, Estimate, over_runs
from recutils.evaluation.samples import Sample, sample_summary
from recutils.evaluation.scoring import estimates_frame
from recutils.genetic import Genome, Space, evolve, fittest, random_search
from recutils.sweeps import sweep

BEST_SET = 5


@dataclass(frozen=True)
class Experiment:
    history: pd.DataFrame
    genome: Genome  # the average of the best set
    scores: dict[str, Estimate]

    def row(self) -> dict[str, Any]:
        unused = "corrT" if self.genome["P"] % 2 else "N"
        return {"similarity": "pearson", **self.genome, unused: "n/a", **self.scores}


def _once_each(genomes: list[Genome], score: Callable[[list[Genome]], Any]) -> list[float]:
    distinct = {str(genome): genome for genome in genomes}
    known = dict(zip(distinct, score(list(distinct.values())), strict=True))
    return [known[str(genome)] for genome in genomes]


def _mean_fitness(samples: list[Sample], genomes: list[Genome]) -> list[float]:
    return _once_each(
        genomes, lambda some: [np.mean([one.fitness(genome) for one in samples]) for genome in some]
    )


# Workers are sent the ratings once, and each draws a generation's sample once for all its batches.
_latest_sample, _drawing = lru_cache(maxsize=1)(Sample), threading.Lock()


def _score_batch(seed: tuple, fewest: int, ratings: Ratings, genomes: list[Genome]) -> list[float]:
    with _drawing:
        sample = _latest_sample(ratings, seed, fewest).prepare(genomes)
    return [sample.fitness(genome) for genome in genomes]


def score_generation(ratings: Ratings, seed: tuple, fewest: int, genomes: list[Genome]) -> list[float]:
    """Each genome's fitness on the sample that `seed` draws."""

    def score(some: list[Genome]) -> np.ndarray:
        batches = [some[start : start + 25] for start in range(0, len(some), 25)]
        return np.concatenate(sweep(partial(_score_batch, seed, fewest), ratings, batches, "genomes"))

    return _once_each(genomes, score)


def _final_samples(ratings: Ratings, fewest: int, runs: int, seed: int) -> list[Sample]:
    return [Sample(ratings, [seed, 1, run], fewest, final=True) for run in range(runs)]


def _pooled(samples: list[Sample], genome: Genome) -> dict[str, Estimate]:
    return sample_summary(pd.concat(sample.rows(genome) for sample in samples))


def _average(best: pd.DataFrame, space: Space) -> Genome:
    """The commonest choices, and the mean of each numeric gene among the individuals that made them."""
    genome = {}
    for name, gene in sorted(space.items(), key=lambda pair: not isinstance(pair[1], list)):
        if isinstance(gene, list):
            genome[name] = best[name].value_counts(sort=False).idxmax()
            best = best[best[name] == genome[name]]
        else:
            genome[name] = round(best[name].mean(), None if isinstance(gene[0], int) else 3)
    return genome


def published_ga(
    ratings: Ratings,
    space: Space,
    population: int,
    generations: int,
    fewest: int,
    runs: int = 10,
    seed: int = 0,
) -> Experiment:
    """Evolve on a new sample each generation, average the best ever seen, and score that afresh."""

    def fitness(genomes: list[Genome], generation: int) -> list[float]:
        return score_generation(ratings, (seed, 0, generation), fewest, genomes)

    history = evolve(fitness, space, population, generations, seed)
    _latest_sample.cache_clear()
    best = history.nsmallest(BEST_SET, "fitness")
    samples = {at: Sample(ratings, (seed, 0, at), fewest) for at in best["generation"].unique()}
    as_found = pd.concat(samples[one["generation"]].rows(one) for one in best.to_dict("records"))
    genome = _average(best, space)
    fresh = _pooled(_final_samples(ratings, fewest, runs, seed), genome)
    scores = {"GA MAE": sample_summary(as_found)["fitness"], "fresh GA MAE": fresh.pop("fitness"), **fresh}
    return Experiment(history, genome, scores)


def _searches(
    space: Space,
    population: int,
    generations: int,
    fewest: int,
    shared: tuple[Ratings, list[Sample]],
    seed: int,
) -> dict[str, tuple[float, Estimate]]:
    """For each way to search: its winner's fitness as the search saw it, and on the final samples."""
    ratings, final = shared
    samples = [Sample(ratings, [seed, 2, number], fewest) for number in range(generations)]
    ways = {
        "GA, a new sample each generation": (
            evolve,
            lambda genomes, at: _mean_fitness([samples[at]], genomes),
        ),
        "GA, fixed samples": (evolve, lambda genomes, _: _mean_fitness(samples[:5], genomes)),
        "random search, fixed samples": (
            random_search,
            lambda genomes, _: _mean_fitness(samples[:5], genomes),
        ),
    }
    results = {}
    for name, (search, fitness) in ways.items():
        history = search(fitness, space, population, generations, seed)  # type: ignore[operator]
        results[name] = history["fitness"].min(), _pooled(final, fittest(history))["fitness"]
    return results


def audit_ga(
    ratings: Ratings,
    space: Space,
    population: int,
    generations: int,
    fewest: int,
    seeds: range,
    runs: int = 10,
) -> pd.DataFrame:
    """Three searches with the same number of genomes. Intervals resample the seeds too."""
    final = [sample.prepare([]) for sample in _final_samples(ratings, fewest, runs, seeds[0])]
    work = partial(_searches, space, population, generations, fewest)
    results = sweep(work, (ratings, final), seeds, "seeds")
    rows = {}
    for name in results[0]:
        seen, fresh = zip(*(result[name] for result in results), strict=True)
        as_seen, rescored = over_runs(Estimate(np.full(DRAWS + 1, value)) for value in seen), over_runs(fresh)
        rows[name] = {"MAE as seen": as_seen, "MAE on fresh samples": rescored, "luck": rescored - as_seen}
    return estimates_frame(rows)


def sample_noise(
    ratings: Ratings, genome: Genome, fewest: int, count: int = 40, seed: int = 0
) -> pd.DataFrame:
    """One genome's fitness, MAE and coverage on each of many samples."""
    seeds = [[seed, 3, number] for number in range(count)]
    return pd.DataFrame(sweep(partial(_one_sample, genome, fewest), ratings, seeds, "samples"))


def _one_sample(genome: Genome, fewest: int, ratings: Ratings, seed: list[int]) -> dict[str, float]:
    summary = sample_summary(Sample(ratings, seed, fewest, final=seed[-1] % 2 == 1).rows(genome))
    return {name: summary[name].value for name in ("fitness", "MAE", "coverage")}
