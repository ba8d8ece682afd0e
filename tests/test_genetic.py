import numpy as np
import pytest

from recutils.genetic import evolve, fittest, random_search

SPACE = {**{f"x{n}": (0.0, 1.0) for n in range(6)}, "whole": (1, 3), "kind": ["a", "b", None]}


def distance(genomes, generation):
    return [
        sum(genome[f"x{n}"] for n in range(6)) + genome["whole"] + (genome["kind"] != "b")
        for genome in genomes
    ]


def test_evolution_beats_random_search_where_genes_add_up():
    best = [
        [search(distance, SPACE, 20, 20, seed).fitness.min() for seed in range(5)]
        for search in (evolve, random_search)
    ]
    assert max(best[0]) < np.mean(best[1])


def test_history_keeps_types_ranges_and_the_elite():
    history = evolve(distance, SPACE, 20, 10)
    assert len(history) == len(random_search(distance, SPACE, 20, 10)) == 200
    assert set(history.whole) == {1, 2, 3}
    assert history.groupby("generation").fitness.min().is_monotonic_decreasing
    assert (fittest(history)["whole"], fittest(history)["kind"]) == (1, "b")
    assert history.equals(evolve(distance, SPACE, 20, 10))
    assert not history.equals(evolve(distance, SPACE, 20, 10, seed=1))


def test_a_malformed_gene_is_named():
    with pytest.raises(ValueError, match="depth"):
        evolve(distance, {"depth": (1, 2, 3)})
