"""Study 3's protocol: each top-rated probe item is ranked among random items that the user never rated."""

from functools import partial

import numpy as np
import pandas as pd

from recutils.data.ratings import Ratings
from recutils.data.splits import sample_users
from recutils.errors import NotApplicable
from recutils.evaluation.intervals import Estimate, ratio
from recutils.evaluation.metrics import discounted_gain, hit_chance, sampled_hit_chance
from recutils.evaluation.scoring import Models, Parts, Splits, error_rows, error_summary, score_table
from recutils.models.fitted import Fitted
from recutils.models.selection import NO_OPINION, places_in_rows

MOST_USERS = 5000  # ranked in one probe
CUTOFFS = range(1, 21)


def short_head(train: Ratings, share: float = 0.33) -> np.ndarray:
    """A mask of the fewest items that hold this share of the ratings."""
    order = np.argsort(-train.item_counts, kind="stable")
    head = np.zeros(len(order), bool)
    head[order[: np.searchsorted(np.cumsum(train.item_counts[order]), share * len(train)) + 1]] = True
    return head


def probe_rows(fitted: Fitted, probe: Ratings, candidates: int = 1000, seed: int = 0) -> Parts:
    """A row a test case, with its place in the whole pool of unrated items and in a sample of them.

    The cases are the probe's top ratings: the highest level, or the top tenth of a finer scale.
    """
    top = fitted.train.top_tenth
    cases = sample_users(probe.subset(probe.value >= top), MOST_USERS, seed).by_user
    users = np.flatnonzero(np.diff(cases.indptr)).astype(np.int32)
    if len(users) == 0:
        raise NotApplicable(f"The probe holds no top rating ({top:.3g} or more).")

    def places(start: int, stop: int) -> np.ndarray:
        scores, block = fitted.ranking_rows(users[start:stop]), cases[users[start:stop]].tocoo()
        targets, probed = scores[block.row, block.col], probe.by_user[users[start:stop]].tocoo()
        scores[probed.row, probed.col] = -np.inf
        luck = np.random.default_rng([seed, start]).random((block.nnz, candidates))  # alike for every model
        return np.column_stack([places_in_rows(scores, block.row, targets, luck), targets <= NO_OPINION])

    names = ["above", "ties", "sampled_above", "sampled_ties", "pool", "fallback"]
    rows = pd.DataFrame(np.concatenate(fitted.scorer.in_user_blocks(places, users)), columns=names)
    rows = rows.assign(user=cases.tocoo().row, tail=~short_head(fitted.train)[cases.indices])
    return {"cases": rows, **(error_rows(fitted, probe) if fitted.predicts_ratings else {})}


def _summary(
    candidates: int, cases: pd.DataFrame, errors: pd.DataFrame | None = None
) -> dict[tuple, Estimate]:
    above, ties, pool = (cases[name].to_numpy(copy=True) for name in ("above", "ties", "pool"))
    measures = {
        **{f"recall@{n}": hit_chance(cases["sampled_above"], cases["sampled_ties"], n) for n in CUTOFFS},
        "expected recall@10": sampled_hit_chance(above, ties, pool, candidates, 10),
        "full recall@10": hit_chance(above, ties, 10),
        "full nDCG@10": discounted_gain(above, ties, 10),
        "fallback": cases["fallback"],
    }
    table = {
        (part, name): ratio(cases["user"], values * counted, counted)
        for part, counted in {"all items": 1.0, "long tail": cases["tail"]}.items()
        for name, values in measures.items()
    }
    return table if errors is None else {**table, ("all items", "RMSE"): error_summary(errors)["RMSE"]}


def topn_scores(models: Models, probes: Splits, candidates: int = 1000, seed: int = 0) -> pd.DataFrame:
    """Columns (all items or long tail, measure), pooled over the probes."""
    measure = partial(probe_rows, candidates=candidates, seed=seed)
    return score_table(models, probes, measure, partial(_summary, candidates))
