import numpy as np
import pytest

import recutils as ru


def literal(matrix, g, h, model):
    """A function that predicts the whole matrix for any clusters, from the means under (g, h)."""
    m, ratios = np.nanmean(matrix), model.divergence == "i-divergence"

    def mean(rows, columns):
        cells = matrix[rows][:, columns]
        return m if np.isnan(cells).all() else np.nanmean(cells)

    rows, columns, every = [g == a for a in range(3)], [h == b for b in range(4)], slice(None)
    G, H = np.array([mean(r, every) for r in rows]), np.array([mean(every, c) for c in columns])
    B = np.array([[mean(r, c) for c in columns] for r in rows])
    U, V = np.nanmean(matrix, axis=1)[:, None], np.nanmean(matrix, axis=0)
    UH = np.array([[mean([u], c) for c in columns] for u in range(len(g))])
    GV = np.array([[mean(r, [i]) for i in range(len(h))] for r in rows])

    def predict(g, h):
        b, own, other = B[g][:, h], G[g, None], H[h]
        plus, minus = {
            1: ([own, other], [m]),
            2: ([b], []),
            3: ([b, U], [own]),
            4: ([b, V], [other]),
            5: ([b, U, V], [own, other]),
            6: ([UH[:, h], GV[g]], [b]),
        }[model.scheme]
        if ratios:
            return np.exp(sum(map(np.log, plus)) - sum(map(np.log, minus)))
        return sum(plus) - sum(minus)

    return predict


def losses(matrix, z, model):
    return (matrix - z) ** 2 if model.divergence == "euclidean" else matrix * np.log(matrix / z) - matrix + z


@pytest.mark.parametrize("divergence", ["euclidean", "i-divergence"])
@pytest.mark.parametrize("scheme", range(1, 7))
def test_two_rounds_equal_the_literal_algorithm(scheme, divergence, planted):
    ratings = planted.with_values(planted.value + np.random.default_rng(0).random(len(planted)))  # no ties
    matrix = np.where(ratings.by_user.toarray() > 0, ratings.by_user.toarray().astype(float), np.nan)
    model = ru.CoClustering(scheme, (3, 4), divergence, epochs=2)
    start = ru.CoClustering(scheme, (3, 4), divergence, epochs=0).scorer(ratings)
    g, h = start.user_clusters, start.item_clusters
    for _ in range(2):
        predict = literal(matrix, g, h, model)
        g = np.argmin(
            [np.nansum(losses(matrix, predict(0 * g + a, h), model), axis=1) for a in range(3)], axis=0
        )
        predict = literal(matrix, g, h, model)
        h = np.argmin(
            [np.nansum(losses(matrix, predict(g, 0 * h + b), model), axis=0) for b in range(4)], axis=0
        )
    scorer, wanted = model.fit(ratings).scorer, literal(matrix, g, h, model)(g, h)
    np.testing.assert_allclose(scorer.rows(np.arange(150)), wanted, atol=1e-5)
    assert scorer.loss(ratings) == pytest.approx(np.nanmean(losses(matrix, wanted, model)), rel=1e-5)


@pytest.mark.parametrize("options", [{"restarts": 8}, {"start": "graph", "epochs": 0}], ids=str)
def test_planted_clusters_are_found(options, planted):
    scorer = ru.CoClustering(**options).scorer(planted)
    assert len(set(zip(scorer.item_clusters, np.arange(60) % 3, strict=True))) == 3
    assert len(set(scorer.item_clusters)) == 3


def test_restarts_keep_the_least_training_loss(planted):
    losses = [ru.CoClustering(2, (6, 6), restarts=count).scorer(planted).loss(planted) for count in (1, 3, 9)]
    assert losses[0] >= losses[1] >= losses[2]
    assert losses[0] > losses[2]


def test_heavy_shrinkage_turns_scheme_six_into_scheme_five(planted):
    six, five = ru.CoClustering(6, epochs=0, shrinkage=1e9), ru.CoClustering(5, epochs=0)
    np.testing.assert_allclose(
        *(one.fit(planted).scorer.rows(np.arange(150)) for one in (six, five)), atol=1e-5
    )


@pytest.mark.parametrize("scheme", range(1, 7))
def test_zeros_have_a_finite_divergence(scheme, table):
    ratings = table((0, 0, 0), (0, 1, 0), (1, 0, 4), (1, 1, 4))
    assert np.isfinite(ru.CoClustering(scheme, (2, 2), "i-divergence").scorer(ratings).loss(ratings))
