from dataclasses import replace

import numpy as np
import pytest

import recutils as ru


def least_squares(other, targets, weights, shrinkage):
    ridge = shrinkage * np.eye(other.shape[1])
    rows = zip(targets, weights, strict=True)
    return np.array([np.linalg.solve(other.T * c @ other + ridge, other.T * c @ x) for x, c in rows])


@pytest.mark.parametrize(("factors", "emphasis"), [(3, 0), (3, 2), (21, 2)])
def test_converges_to_weighted_least_squares(planted, factors, emphasis):
    model = ru.IALS(factors=factors, epochs=150, confidence=4, shrinkage=6, emphasis=emphasis)
    scorer = model.fit(planted).scorer
    stars = planted.by_user.toarray()
    x, c = (stars > 0) * (stars / 5) ** emphasis, 1 + 4 * (stars > 0)
    p, q = scorer.user_vectors, scorer.item_vectors
    np.testing.assert_allclose(p, least_squares(q, x, c, 6), atol=2e-3)
    np.testing.assert_allclose(q, least_squares(p, x.T, c.T, 6), atol=2e-3)
    np.testing.assert_allclose(scorer.fold_in(planted.by_user[[4]])[0], q @ p[4], atol=2e-3)


def test_finds_planted_tastes(planted):
    fitted = ru.IALS().fit(planted)
    lists = fitted.recommend(n=3)
    assert np.mean(lists["item"].str[1:].astype(int) % 3 == (lists["user"] - 100) % 3) > 0.9
    assert (fitted.similar_items("i00", 5)["item"].str[1:].astype(int) % 3 == 0).all()


def test_scale_does_not_matter(planted):
    moved = replace(planted, value=5 * planted.value - 15, declared_scale=(-10, 10))
    first, second = (ru.IALS().fit(ratings).scorer.rows(np.arange(150)) for ratings in (planted, moved))
    np.testing.assert_allclose(first, second, atol=1e-4)


def test_default_shrinkage_leaves_a_signal_in_tiny_data(table):
    ratings = table(("a", "x", 5), ("a", "y", 5), ("b", "x", 5), ("b", "y", 5), ("c", "x", 5), ("d", "z", 5))
    scores = ru.IALS().fit(ratings).score("c", ["y", "z"])
    assert scores[0] > scores[1] + 0.1
