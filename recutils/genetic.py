"""A genetic algorithm, and random search to measure it against. Both minimise any fitness function."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

Genome = dict[str, Any]
Space = Mapping[str, Any]  # a gene is a list of choices, or a (low, high) tuple of ints or of floats
Fitness = Callable[[list[Genome], int], Sequence[float]]  # a whole generation, and its number


def evolve(
    fitness: Fitness,
    space: Space,
    population: int = 20,
    generations: int = 12,
    seed: int = 0,
    mutation: float = 0.15,
    elite: int = 2,
) -> pd.DataFrame:
    """Every individual ever scored, as its generation, genes and fitness.

    The `elite` survive unchanged. Each other child takes each gene from one of two parents, who won
    tournaments of two, or with chance `mutation` draws it afresh.
    """
    if population < 2 or generations < 1:
        raise ValueError("A search needs a population of at least 2 and at least 1 generation.")
    for name, gene in space.items():
        if not ((isinstance(gene, list) and gene) or (isinstance(gene, tuple) and len(gene) == 2)):
            raise ValueError(
                f"The gene {name} must be a list of choices or a (low, high) tuple, not {gene!r}."
            )
    rng = np.random.default_rng(seed)

    def child(ranked: list[Genome]) -> Genome:
        parents = [ranked[rng.integers(population, size=2).min()] for _ in range(2)]
        return {
            name: _draw(gene, rng) if rng.random() < mutation else parents[rng.integers(2)][name]
            for name, gene in space.items()
        }

    genomes = [{name: _draw(gene, rng) for name, gene in space.items()} for _ in range(population)]
    history = []
    for generation in range(generations):
        scores = fitness(genomes, generation)
        history += [
            {"generation": generation, **g, "fitness": s} for g, s in zip(genomes, scores, strict=True)
        ]
        ranked = [genomes[place] for place in np.argsort(scores, kind="stable")]
        kept = ranked[: min(elite, population - 1)]
        genomes = kept + [child(ranked) for _ in range(population - len(kept))]
    return pd.DataFrame(history, dtype=object).astype({"generation": int, "fitness": float})


def random_search(
    fitness: Fitness, space: Space, population: int = 20, generations: int = 12, seed: int = 0
) -> pd.DataFrame:
    """The same budget and history as `evolve`, with every genome drawn afresh."""
    return evolve(fitness, space, population, generations, seed, mutation=1, elite=0)


def fittest(history: pd.DataFrame) -> Genome:
    return history.drop(columns=["generation", "fitness"]).loc[history["fitness"].idxmin()].to_dict()


def _draw(gene: Any, rng: np.random.Generator) -> Any:
    if isinstance(gene, list):
        return gene[rng.integers(len(gene))]
    low, high = gene
    whole = isinstance(low, int | np.integer) and isinstance(high, int | np.integer)
    return int(rng.integers(low, high + 1)) if whole else float(rng.uniform(low, high))
