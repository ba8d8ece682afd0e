"""Study 3's protocol: each top-rated probe item is ranked among random items that the user never rated."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import hypergeom

from recutils.data.matrices import indicator, row_of_each_value
from recutils.data.ratings import Ratings
from recutils.data.splits import sample_users
from recutils.errors import NotApplicable
from recutils.evaluation.intervals import Estimate, ratio
from recutils.evaluation.metrics import METRICS, discounted_gain
from recutils.evaluation.outcome import ModelOutcome
from recutils.evaluation.scoring import Models, Splits, score_table
from recutils.kernels.sampling import draw_negatives
from recutils.models.fallback import NO_OPINION
from recutils.models.fitted import Fitted
from recutils.models.ranking import HeldOut
from recutils.models.scorer import users_per_block
from recutils.threads import in_blocks

MOST_USERS = 5000  # ranked in one probe
CUTOFFS = range(1, 21)


def short_head(train: Ratings, share: float = 0.33) -> np.ndarray:
    """A mask of the fewest items that hold this share of the ratings. The others are the long tail."""
    most_rated_first = np.argsort(-train.item_counts, kind="stable")
    running_total = np.cumsum(train.item_counts[most_rated_first])
    size = np.searchsorted(running_total, share * len(train)) + 1
    head = np.zeros(len(train.items), bool)
    head[most_rated_first[:size]] = True
    return head


def probe_cases(fitted: Fitted, probe: Ratings, candidates: int = 1000, seed: int = 0) -> pd.DataFrame:
    """A row for each test case: a probe rating at the highest level, or in the top tenth of a finer scale.

    The columns are user, item, pool (how many items the user never rated), rank (among those),
    sampled_rank (among `candidates` of them), tail (whether the item is in the long tail) and fallback.
    """
    train = fitted.train
    top_rated = sample_users(probe.subset(probe.value >= train.top_tenth), MOST_USERS, seed)
    if len(top_rated) == 0:
        raise NotApplicable(f"The probe holds no top rating ({train.top_tenth:.3g} or more).")
    users = np.unique(top_rated.user)

    # All of these users' probe items are ranked, so that they can be taken out of one another's way.
    probed = probe.by_user[users]
    rows, items = row_of_each_value(probed), probed.indices
    is_case = indicator(top_rated.by_user)[users[rows], items] > 0
    negatives = np.full((len(rows), candidates), -1, np.int32)
    negatives[is_case] = _negatives(train, probe, users, rows[is_case], candidates, seed)
    ranking = fitted.by_code.rank(users, 1, held_out=HeldOut(rows, items, negatives))
    probe_items_ahead = pd.Series(ranking.ranks).groupby(rows).rank().to_numpy() - 1

    cases = pd.DataFrame(
        {
            "user": users[rows],
            "item": items,
            "pool": (len(train.items) - train.user_counts - probe.user_counts)[users[rows]],
            "rank": ranking.ranks - probe_items_ahead,
            "sampled_rank": ranking.ranks_among_negatives,
            "tail": ~short_head(train)[items],
            "fallback": ranking.held_out_scores <= NO_OPINION,
        }
    )
    return cases[is_case].reset_index(drop=True)


def _negatives(
    train: Ratings, probe: Ratings, users: np.ndarray, rows: np.ndarray, count: int, seed: int
) -> np.ndarray:
    """For each case, `count` items that its user (`users[row]`) never rated. Every model gets the same."""

    def draw(start: int, stop: int) -> np.ndarray:
        block = users[start:stop]
        rated = indicator(train.by_user[block], bool) + indicator(probe.by_user[block], bool)
        cases = rows[(rows >= start) & (rows < stop)] - start
        uniform = np.random.default_rng([seed, start]).random((len(cases), count))
        return draw_negatives(rated.toarray(), cases, uniform)

    return np.concatenate(in_blocks(draw, len(users), users_per_block(len(train.items))))


def expected_hits(cases: pd.DataFrame, candidates: int, n: int) -> np.ndarray:
    """Each case's exact chance of the top `n` against a sample of its pool: a hypergeometric tail."""
    pool = cases["pool"].to_numpy()
    ahead = np.minimum(cases["rank"].to_numpy() - 1, pool)
    drawn_ahead = np.arange(n)[:, None]
    chances = np.exp(hypergeom.logpmf(drawn_ahead, pool, ahead, np.minimum(candidates, pool))).sum(axis=0)
    return np.where(pool > 0, chances, 1) * np.isfinite(cases["rank"].to_numpy())


class _ProbeResult(NamedTuple):
    cases: pd.DataFrame
    squared_errors: pd.Series | None


def topn_scores(models: Models, probes: Splits, candidates: int = 1000, seed: int = 0) -> pd.DataFrame:
    """A row for each model, pooled over the probes. A column is ("all items" or "long tail", a measure)."""
    return score_table(models, probes, partial(_run_probe, candidates, seed), partial(_summarise, candidates))


def _run_probe(candidates: int, seed: int, fitted: Fitted, probe: Ratings) -> _ProbeResult:
    cases = probe_cases(fitted, probe, candidates, seed)
    if not fitted.model.predicts_ratings:
        return _ProbeResult(cases, None)
    return _ProbeResult(cases, METRICS["RMSE"].function(ModelOutcome(fitted, probe, k=None)))


def _summarise(candidates: int, results: list[_ProbeResult]) -> dict[tuple[str, str], Estimate]:
    cases = pd.concat(result.cases for result in results)
    measures = {f"recall@{n}": cases["sampled_rank"] <= n for n in CUTOFFS}
    measures["expected recall@10"] = expected_hits(cases, candidates, 10)
    measures["full recall@10"] = cases["rank"] <= 10
    measures["full nDCG@10"] = discounted_gain(cases["rank"], 10)
    measures["fallback"] = cases["fallback"]

    row = {}
    for part, counted in {"all items": 1.0, "long tail": cases["tail"].to_numpy(float)}.items():
        for name, values in measures.items():
            row[part, name] = ratio(cases["user"], values * counted, counted)
    if results[0].squared_errors is not None:
        row["all items", "RMSE"] = METRICS["RMSE"].summary([result.squared_errors for result in results])
    return row
