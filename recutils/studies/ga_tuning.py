"""Study 1's experiments: the published GA, and our audit of it."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from recutils.data.ratings import Ratings
from recutils.evaluation.intervals import DRAWS, Estimate, over_runs
from recutils.evaluation.scoring import estimates_frame
from recutils.genetic import Fitness, Genome, Space, evolve, fittest, memoised, random_search
from recutils.studies.ga_fitness import Sample, sample_summary, uses_top_n
from recutils.sweeps import sweep

BEST_SET = 5  # individuals, whose average is an experiment's result
FIXED_SAMPLES = 5
_BATCH = 25  # genomes scored in one task

# The middle number of a sample's seed, so that no two uses share a sample.
_EVOLVING, _FINAL, _AUDIT, _SPREAD = range(4)


@dataclass(frozen=True)
class Experiment:
    """One run of the published GA: every individual, the average of the best set, and its scores."""

    history: pd.DataFrame
    genome: Genome
    scores: dict[str, Estimate]

    def row(self) -> dict[str, Any]:
        """The settings and scores, as the source tabulates them."""
        unused_gene = "corrT" if uses_top_n(self.genome) else "N"
        return {"similarity": "pearson", **self.genome, unused_gene: "n/a", **self.scores}


def published_ga(
    ratings: Ratings,
    space: Space,
    population: int,
    generations: int,
    min_ratings: int,
    runs: int = 10,
    seed: int = 0,
) -> Experiment:
    """Evolve on a new sample each generation, average the best ever seen, and score that on `runs` more.

    Only users with `min_ratings` ratings or more are sampled.
    """

    def fitness(genomes: list[Genome], generation: int) -> list[float]:
        return score_generation(ratings, (seed, _EVOLVING, generation), min_ratings, genomes)

    history = evolve(fitness, space, population, generations, seed)
    _latest_sample.cache_clear()
    best_set = history.nsmallest(BEST_SET, "fitness")
    as_found = []
    for generation, individuals in best_set.groupby("generation"):
        sample = Sample(ratings, (seed, _EVOLVING, generation), min_ratings)
        as_found += [sample.cases(genome) for genome in individuals.to_dict("records")]

    genome = average_genome(best_set, space)
    fresh = _pooled_scores(_final_samples(ratings, min_ratings, runs, seed), genome)
    scores = {"GA MAE": sample_summary(pd.concat(as_found))["fitness"], "fresh GA MAE": fresh.pop("fitness")}
    return Experiment(history, genome, scores | fresh)


def score_generation(ratings: Ratings, seed: tuple, min_ratings: int, genomes: list[Genome]) -> list[float]:
    """Each genome's fitness on the sample that `seed` draws."""

    @memoised
    def score(distinct: list[Genome]) -> list[float]:
        batches = [distinct[start : start + _BATCH] for start in range(0, len(distinct), _BATCH)]
        scored = sweep(partial(_score_batch, seed, min_ratings), ratings, batches, "genomes")
        return [fitness for batch in scored for fitness in batch]

    return score(genomes)


# Workers are sent the ratings once, and each draws a generation's sample once for all its batches.
_latest_sample = lru_cache(maxsize=1)(Sample)
_drawing = threading.Lock()


def _score_batch(seed: tuple, min_ratings: int, ratings: Ratings, genomes: list[Genome]) -> list[float]:
    with _drawing:
        sample = _latest_sample(ratings, seed, min_ratings).prepare(genomes)
    return [sample.fitness(genome) for genome in genomes]


def average_genome(individuals: pd.DataFrame, space: Space) -> Genome:
    """The commonest choices, and the mean of each numeric gene among the individuals that made them."""
    choices = [name for name, gene in space.items() if isinstance(gene, list)]
    genome = {}
    for name in choices:
        genome[name] = individuals[name].value_counts(sort=False).idxmax()
        individuals = individuals[individuals[name] == genome[name]]
    for name, gene in space.items():
        if name not in choices:
            low, _ = gene
            genome[name] = round(individuals[name].mean(), None if isinstance(low, int) else 3)
    return genome


def _final_samples(ratings: Ratings, min_ratings: int, runs: int, seed: int) -> list[Sample]:
    return [Sample(ratings, (seed, _FINAL, run), min_ratings, final=True) for run in range(runs)]


def _pooled_scores(samples: list[Sample], genome: Genome) -> dict[str, Estimate]:
    return sample_summary(pd.concat(sample.cases(genome) for sample in samples))


class _Winner(NamedTuple):
    """The fitness of a search's best genome, as the search saw it and on the final samples."""

    as_seen: float
    fresh: Estimate


def audit_ga(
    ratings: Ratings,
    space: Space,
    population: int,
    generations: int,
    min_ratings: int,
    seeds: range,
    runs: int = 10,
) -> pd.DataFrame:
    """Three searches with the same number of genomes, over several seeds. Intervals resample the seeds too.

    A search's optimism is how much worse its winner does on fresh samples than it seemed to.
    """
    final = [sample.prepare([]) for sample in _final_samples(ratings, min_ratings, runs, seeds[0])]
    search = partial(_three_searches, space, population, generations, min_ratings)
    by_seed = sweep(search, (ratings, final), seeds, "seeds")
    rows = {}
    for name in by_seed[0]:
        winners = [searches[name] for searches in by_seed]
        as_seen = over_runs(Estimate(np.full(DRAWS + 1, winner.as_seen)) for winner in winners)
        fresh = over_runs(winner.fresh for winner in winners)
        rows[name] = {"MAE as seen": as_seen, "MAE on fresh samples": fresh, "optimism": fresh - as_seen}
    return estimates_frame(rows)


def _three_searches(
    space: Space,
    population: int,
    generations: int,
    min_ratings: int,
    shared: tuple[Ratings, list[Sample]],
    seed: int,
) -> dict[str, _Winner]:
    ratings, final = shared
    samples = [Sample(ratings, (seed, _AUDIT, number), min_ratings) for number in range(generations)]
    mean_on_fixed_samples = _mean_fitness(samples[:FIXED_SAMPLES])

    def on_a_new_sample(genomes: list[Genome], generation: int) -> list[float]:
        return _mean_fitness([samples[generation]])(genomes)

    def on_fixed_samples(genomes: list[Genome], generation: int) -> list[float]:
        return mean_on_fixed_samples(genomes)

    def winner(search: Callable[..., pd.DataFrame], fitness: Fitness) -> _Winner:
        history = search(fitness, space, population, generations, seed)
        return _Winner(history["fitness"].min(), _pooled_scores(final, fittest(history))["fitness"])

    return {
        "GA, a new sample each generation": winner(evolve, on_a_new_sample),
        "GA, fixed samples": winner(evolve, on_fixed_samples),
        "random search, fixed samples": winner(random_search, on_fixed_samples),
    }


def _mean_fitness(samples: list[Sample]) -> Callable[[list[Genome]], list[float]]:
    def score(genomes: list[Genome]) -> list[float]:
        return [float(np.mean([sample.fitness(genome) for sample in samples])) for genome in genomes]

    return memoised(score)


def sample_noise(
    ratings: Ratings, genome: Genome, min_ratings: int, count: int = 40, seed: int = 0
) -> pd.DataFrame:
    """One genome's fitness, MAE and coverage on each of `count` samples."""
    score = partial(_score_one_sample, genome, min_ratings, seed)
    return pd.DataFrame(sweep(score, ratings, range(count), "samples"))


def _score_one_sample(
    genome: Genome, min_ratings: int, seed: int, ratings: Ratings, number: int
) -> dict[str, float]:
    sample = Sample(ratings, (seed, _SPREAD, number), min_ratings, final=number % 2 == 1)
    summary = sample_summary(sample.cases(genome))
    return {name: summary[name].value for name in ("fitness", "MAE", "coverage")}
