"""A genetic algorithm, and random search to measure it against. Both minimise any fitness function."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

Genome = dict[str, Any]
Space = Mapping[str, Any]
Fitness = Callable[[list[Genome], int], Sequence[float]]


def evolve(
    fitness: Fitness,
    space: Space,
    population: int = 20,
    generations: int = 12,
    seed: int = 0,
    mutation: float = 0.15,
    elite: int = 2,
) -> pd.DataFrame:
    """Search for the genome with the lowest fitness by a genetic algorithm.

    A genome is a dict with a value for each gene. The first generation is drawn at random. After that,
    each child has two parents, who each won a tournament of two, and takes each gene from one of them.

    Args:
        fitness: Takes a generation's genomes and its number, and returns a loss for each genome.
        space: For each gene, a list of choices or a `(low, high)` range of whole or real numbers.
        population: The number of genomes in a generation.
        generations: The number of generations.
        seed: Seeds every random choice.
        mutation: The chance that a child's gene is drawn afresh instead.
        elite: How many of the fittest pass to the next generation unchanged.

    Returns:
        The history: a row for each genome scored, with its generation, its genes and its fitness.
    """
    if population < 2 or generations < 1:
        raise ValueError("A search needs a population of at least 2 and at least 1 generation.")
    _check_space(space)
    rng = np.random.default_rng(seed)

    def child(fittest_first: list[Genome]) -> Genome:
        parents = [fittest_first[rng.integers(population, size=2).min()] for _ in range(2)]
        return {
            name: _draw(gene, rng) if rng.random() < mutation else parents[rng.integers(2)][name]
            for name, gene in space.items()
        }

    genomes = [{name: _draw(gene, rng) for name, gene in space.items()} for _ in range(population)]
    history = []
    for generation in range(generations):
        losses = fitness(genomes, generation)
        for genome, loss in zip(genomes, losses, strict=True):
            history.append({"generation": generation, **genome, "fitness": loss})
        fittest_first = [genomes[index] for index in np.argsort(losses, kind="stable")]
        kept = fittest_first[: min(elite, population - 1)]
        genomes = kept + [child(fittest_first) for _ in range(population - len(kept))]
    return pd.DataFrame(history, dtype=object).astype({"generation": int, "fitness": float})


def random_search(
    fitness: Fitness, space: Space, population: int = 20, generations: int = 12, seed: int = 0
) -> pd.DataFrame:
    """Score as many genomes as `evolve` would, but draw every one afresh.

    Args:
        fitness: As in `evolve`.
        space: As in `evolve`.
        population: The number of genomes drawn at a time.
        generations: The number of times that they are drawn.
        seed: Seeds the draws.

    Returns:
        The history, as from `evolve`.
    """
    return evolve(fitness, space, population, generations, seed, mutation=1, elite=0)


def fittest(history: pd.DataFrame) -> Genome:
    """Pick the winner of a search.

    Args:
        history: What `evolve` or `random_search` returned.

    Returns:
        The genome with the lowest fitness.
    """
    return history.drop(columns=["generation", "fitness"]).loc[history["fitness"].idxmin()].to_dict()


def memoised(score: Callable[[list[Genome]], Sequence[float]]) -> Callable[[list[Genome]], list[float]]:
    """Wrap a function that scores genomes, so that it is given each distinct genome only once."""
    known: dict[str, float] = {}

    def scores(genomes: list[Genome]) -> list[float]:
        new = {repr(genome): genome for genome in genomes if repr(genome) not in known}
        known.update(zip(new, score(list(new.values())), strict=True))
        return [known[repr(genome)] for genome in genomes]

    return scores


def _check_space(space: Space) -> None:
    for name, gene in space.items():
        is_choice = isinstance(gene, list) and len(gene) > 0
        is_range = isinstance(gene, tuple) and len(gene) == 2
        if not (is_choice or is_range):
            raise ValueError(
                f"The gene {name} must be a list of choices or a (low, high) tuple, not {gene!r}."
            )


def _draw(gene: Any, rng: np.random.Generator) -> Any:
    if isinstance(gene, list):
        return gene[rng.integers(len(gene))]
    low, high = gene
    if isinstance(low, int | np.integer) and isinstance(high, int | np.integer):
        return int(rng.integers(low, high + 1))
    return float(rng.uniform(low, high))
