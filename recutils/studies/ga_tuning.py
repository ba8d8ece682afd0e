"""Study 1's protocol: searches for settings, their scores on fresh samples, and summaries of many runs."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import betaincinv, stdtrit

from recutils.data.ratings import Ratings
from recutils.errors import NotApplicable
from recutils.evaluation.intervals import DRAWS, Estimate, constant, exact, not_measured, over_runs
from recutils.evaluation.scoring import estimates_frame
from recutils.genetic import Genome, Space, evolve, memoised
from recutils.studies.ga_fitness import draw_sample, sample_summary, uses_co_rated_means, uses_top_n
from recutils.sweeps import sweep
from recutils.threads import one_blas_thread

BEST_SET = 5  # genomes, whose average is a search's answer
_BATCH = 25  # genomes scored in one task

# The middle number of a sample's seed, so that the two uses share no random stream.
_SEARCHING, _FRESH = range(2)

# An estimate whose draws are a distribution's quantiles at these levels has that distribution's interval.
_LEVELS = np.linspace(0, 1, DRAWS).clip(1e-4, 1 - 1e-4)


@dataclass(frozen=True)
class Run:
    """One run of a search.

    Attributes:
        history: Every genome that it scored, with its generation and its fitness.
        genome: Its answer: the average of its best set, the five fittest genomes of any generation.
        fitness_as_seen: The best set's mean fitness, which the source calls the GA MAE.
    """

    history: pd.DataFrame
    genome: Genome
    fitness_as_seen: float

    @classmethod
    def of(cls, history: pd.DataFrame, space: Space) -> "Run":
        """The run that has this history."""
        best_set = history.nsmallest(BEST_SET, "fitness")
        return cls(history, _average_genome(best_set, space), float(best_set["fitness"].mean()))

    def row(self) -> dict[str, Any]:
        """The answer as a row of a table. Of N and corrT, the one that it does not use is NaN."""
        top_n = uses_top_n(self.genome)
        return {
            "similarity": self.genome.get("similarity", "pearson"),
            "means": "co-rated" if uses_co_rated_means(self.genome) else "all",
            "sigT": self.genome["sigT"],
            "N": self.genome["N"] if top_n else np.nan,
            "corrT": np.nan if top_n else self.genome["corrT"],
            "fitness as seen": self.fitness_as_seen,
        }


def _average_genome(genomes: pd.DataFrame, space: Space) -> Genome:
    """The commonest choices, and the mean of each numeric gene among the genomes that made them."""
    choices = [name for name, gene in space.items() if isinstance(gene, list)]
    average = {}
    for name in choices:
        average[name] = genomes[name].value_counts(sort=False).idxmax()
        genomes = genomes[genomes[name] == average[name]]
    for name, gene in space.items():
        if name not in choices:
            low, _ = gene
            average[name] = round(genomes[name].mean(), None if isinstance(low, int) else 3)
    return average


def published_ga(
    ratings: Ratings,
    space: Space,
    population: int,
    generations: int,
    min_ratings: int,
    seed: int = 0,
    method: Callable[..., pd.DataFrame] = evolve,
) -> Run:
    """Search with a new sample for each generation, of the users with `min_ratings` ratings or more.

    With `method=random_search`, the same seed gives the same samples, but nothing is inherited.
    """

    def fitness(genomes: list[Genome], generation: int) -> list[float]:
        return score_generation(ratings, (seed, _SEARCHING, generation), min_ratings, genomes)

    history = method(fitness, space, population, generations, seed)
    _latest_sample.cache_clear()
    return Run.of(history, space)


def fixed_sample_ga(
    ratings: Ratings,
    space: Space,
    population: int,
    generations: int,
    min_ratings: int,
    seed: int = 0,
    n_samples: int = 5,
) -> Run:
    """Like `published_ga`, but a genome's fitness is its mean over samples that all generations share."""
    samples = [draw_sample(ratings, (seed, _SEARCHING, number), min_ratings) for number in range(n_samples)]

    @memoised
    def mean_fitness(genomes: list[Genome]) -> list[float]:
        return [float(np.mean([sample.fitness(genome) for sample in samples])) for genome in genomes]

    history = evolve(lambda genomes, _: mean_fitness(genomes), space, population, generations, seed)
    return Run.of(history, space)


def score_generation(ratings: Ratings, seed: tuple, min_ratings: int, genomes: list[Genome]) -> list[float]:
    """Each genome's fitness on the sample that `seed` draws."""

    @memoised
    def score(distinct: list[Genome]) -> list[float]:
        batches = [distinct[start : start + _BATCH] for start in range(0, len(distinct), _BATCH)]
        scored = sweep(partial(_score_batch, seed, min_ratings), ratings, batches, "genomes")
        return [fitness for batch in scored for fitness in batch]

    return score(genomes)


# Workers are sent the ratings once, and each draws a generation's sample once for all its batches.
_latest_sample = lru_cache(maxsize=1)(draw_sample)
_drawing = threading.Lock()


def _score_batch(seed: tuple, min_ratings: int, ratings: Ratings, genomes: list[Genome]) -> list[float]:
    with _drawing:
        sample = _latest_sample(ratings, seed, min_ratings).prepare(genomes)
    return [sample.fitness(genome) for genome in genomes]


def fresh_scores(
    ratings: Ratings, answers: Mapping[str, Sequence[Genome]], min_ratings: int, n_samples: int, seed: int
) -> pd.DataFrame:
    """The source's five measures on fresh samples, with a row for each name's genomes, averaged.

    The same seed gives the same samples, so the rows of two such tables are paired.
    """
    seeds = [(seed, _FRESH, number) for number in range(n_samples)]
    by_sample = sweep(partial(_fresh_cases, answers, min_ratings), ratings, seeds, "fresh samples")
    rows = {}
    for name, genomes in answers.items():
        pooled = [pd.concat(cases[name][run] for cases in by_sample) for run in range(len(genomes))]
        with one_blas_thread():  # the intervals are many small products, which threads only slow down
            summaries = pd.DataFrame([sample_summary(cases) for cases in pooled])
        rows[name] = {str(measure): _mean_score(str(measure), runs) for measure, runs in summaries.items()}
    if all(row["prediction coverage"].value == 0 for row in rows.values()):
        raise NotApplicable("Users share too few items for any hidden rating to be predicted.")
    return estimates_frame(rows)


def _mean_score(measure: str, runs: Iterable[Estimate]) -> Estimate:
    """The mean of the runs that have this measure: one that predicts nothing has no MAE."""
    measured = [run for run in runs if not np.isnan(run.value)]
    if not measured:
        return not_measured()
    highest = np.inf if measure in ("fitness", "MAE") else 1  # the others are shares
    return Estimate(over_runs(measured).samples.clip(0, highest))


def _fresh_cases(
    answers: Mapping[str, Sequence[Genome]], min_ratings: int, ratings: Ratings, seed: tuple
) -> dict[str, list[pd.DataFrame]]:
    sample = draw_sample(ratings, seed, min_ratings, fresh=True)
    return {name: [sample.cases(genome) for genome in genomes] for name, genomes in answers.items()}


def share_of_runs(outcomes: Iterable[bool]) -> Estimate:
    """The share of runs with some outcome. Its interval is Jeffreys', which is wide for a few runs."""
    happened = np.array(list(outcomes), bool)
    if len(happened) == 0:
        return not_measured()
    quantiles = betaincinv(happened.sum() + 0.5, (~happened).sum() + 0.5, _LEVELS)
    return Estimate(np.append(happened.mean(), quantiles))


def mean_of_runs(values: Iterable[float]) -> Estimate:
    """The mean of the runs that have a value, with Student's interval if there are at least two."""
    known = [value for value in values if not np.isnan(value)]
    if len(known) < 2:
        return exact(known[0]) if known else not_measured()
    return over_runs(constant(value) for value in known)


def spread_of_runs(values: Iterable[float], limits: tuple[float, float] = (0, np.inf)) -> Estimate:
    """The mean of the runs that have a value, with the interval in which 95% of single runs would fall.

    A published figure from one run is judged against this. There is no interval if it would rest on fewer
    than three runs, or cover over half of the `limits` of what is possible: then few figures could fail.
    """
    known = np.array([value for value in values if not np.isnan(value)], float)
    n_runs = len(known)
    if n_runs < 3:
        return exact(known.mean()) if n_runs else not_measured()
    scale = known.std(ddof=1) * np.sqrt(1 + 1 / n_runs)
    quantiles = known.mean() + scale * stdtrit(n_runs - 1, _LEVELS)
    spread = Estimate(np.append(known.mean(), quantiles.clip(*limits)))
    lowest, highest = limits
    return exact(spread.value) if spread.high - spread.low > (highest - lowest) / 2 else spread
