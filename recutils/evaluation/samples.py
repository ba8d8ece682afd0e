"""Study 1's protocol: user-based filtering scored on samples of users, fast enough to be a GA's fitness."""

from typing import Any

import numpy as np
import pandas as pd

from recutils.data.ratings import Ratings
from recutils.data.splits import hold_out, shuffled_places
from recutils.errors import NotApplicable
from recutils.evaluation.intervals import Estimate, ratio
from recutils.genetic import Genome
from recutils.models.overlap import Sparse, move_least_to_front, sort_key, sparse, unpack
from recutils.models.similarity import Similarities, with_values
from recutils.threads import kernel

MOST_OVERLAPS = 10_000_000  # pairs of users in one sample; larger data gets a smaller share of its users


class Sample:
    """A tenth of the users with `fewest` ratings or more, each with a tenth of their ratings withheld.

    Samples for tuning and `final` ones withhold from two separate halves of the ratings. Similarities are
    computed once, and then serve every genome.
    """

    def __init__(self, ratings: Ratings, seed: Any, fewest: int = 10, final: bool = False) -> None:
        rng = np.random.default_rng(seed)
        half = np.random.default_rng(0).integers(2, size=len(ratings), dtype=bool) == final
        eligible = np.flatnonzero(ratings.user_counts >= fewest)
        if len(eligible) < 10:
            raise NotApplicable(f"Fewer than 10 users have {fewest} ratings or more.")
        chosen = rng.choice(eligible, max(10, len(eligible) // 10), replace=False)
        profiles = ratings.by_user[chosen]
        reach = (with_values(profiles, np.ones(profiles.nnz)) @ ratings.item_counts).clip(
            max=len(ratings.users)
        )
        quota = np.zeros(len(ratings.users), int)
        quota[chosen] = np.maximum(1, ratings.user_counts[chosen] // 10) * (np.cumsum(reach) <= MOST_OVERLAPS)
        held = half & (quota > 0)[ratings.user]
        held[held] = shuffled_places(ratings.subset(held), rng) < quota[ratings.user[held]]
        self.train, test = hold_out(ratings, held)
        self.test = test.subset(np.lexsort((test.item, test.user)))
        self.users = np.unique(test.user)
        self.cases = sparse(test.by_user[self.users])
        self.weights: dict[str, np.ndarray] = {}

    def prepare(self, genomes: list[Genome]) -> "Sample":
        """Compute the similarities that these genomes use. Pearson comes first, for its co-rated means."""
        kinds: list[Any] = ["pearson", *(genome.get("similarity", "pearson") for genome in genomes)]
        for kind in kinds:
            if kind not in self.weights:
                among = Similarities(self.train, "user", kind)
                starts, others, weights, counts, gaps = among.overlaps(
                    among.rows[self.users], self.users, -np.inf
                )
                if kind == "pearson":
                    self.overlaps = starts, others, counts, gaps
                self.weights[kind] = weights
        return self

    def predict(self, genome: Genome) -> np.ndarray:
        """A rating for each withheld case, or NaN with no neighbour.

        An odd P takes the top N, and an even P all above corrT. Under 2, means are over co-rated items.
        """
        weights = self.prepare([genome]).weights[genome.get("similarity", "pearson")]
        top, floor = (genome["N"], 0) if genome["P"] % 2 else (len(self.train.users), genome["corrT"])
        genes = max(float(genome["sigT"]), 1.0), int(top), float(floor), bool(genome["P"] < 2)
        data = self.users, self.cases, sparse(self.train.by_item), self.train.user_means
        return _predict(*self.overlaps, weights, *data, *genes).clip(*self.train.scale)

    def fitness(self, genome: Genome) -> float:
        """MAE, with 0 predicted where there is no neighbour."""
        return float(np.abs(np.nan_to_num(self.predict(genome)) - self.test.value).mean())

    def rows(self, genome: Genome) -> pd.DataFrame:
        rows = pd.DataFrame(
            {"user": self.test.user, "rating": self.test.value, "prediction": self.predict(genome)}
        )
        rows["first"] = rows.groupby("user")["prediction"].rank(method="first", ascending=False) == 1
        return rows.assign(
            liked=rows["rating"] >= self.train.liked, offered=rows["prediction"] >= self.train.liked
        )


def sample_summary(rows: pd.DataFrame) -> dict[str, Estimate]:
    user, covered, liked, offered = rows["user"], rows["prediction"].notna(), rows["liked"], rows["offered"]
    error = (rows["prediction"].fillna(0) - rows["rating"]).abs()
    return {
        "fitness": ratio(user, error),
        "MAE": ratio(user, error * covered, covered),
        "coverage": ratio(user, covered),
        "F1": ratio(user, 2 * (liked & offered), 1 * liked + offered),
        "P@1": ratio(user, liked & rows["first"], rows["first"]),
    }


@kernel
def _predict(
    starts: np.ndarray,
    others: np.ndarray,
    counts: np.ndarray,
    gaps: np.ndarray,
    similarities: np.ndarray,
    users: np.ndarray,
    cases: Sparse,
    by_item: Sparse,
    means: np.ndarray,
    significance: float,
    top: int,
    floor: float,
    co_rated: bool,
) -> np.ndarray:
    predictions, keys = np.empty(len(cases.index)), np.empty(len(means) + 1, np.int64)
    weight, shift = np.zeros(len(means)), np.zeros(len(means))
    for row in range(len(users)):
        found = 0
        for at in range(np.uintp(starts[row]), np.uintp(starts[row + 1])):
            damped = np.float32(similarities[at] * min(counts[at], significance) / significance)
            keys[np.uintp(found)] = sort_key(damped, at)
            found += int(damped > floor)
        move_least_to_front(keys, found, top)
        for key in keys[: min(found, top)]:
            damped, at = unpack(key)
            weight[others[at]] = damped
            shift[others[at]] = gaps[at] if co_rated else means[users[row]] - means[others[at]]
        for case in range(cases.starts[row], cases.starts[row + 1]):
            total, weights, item = 0.0, 0.0, cases.index[case]
            for there in range(by_item.starts[item], by_item.starts[item + 1]):
                rater = by_item.index[there]
                total += weight[rater] * (by_item.value[there] + shift[rater])
                weights += weight[rater]
            predictions[case] = total / weights
        for key in keys[: min(found, top)]:
            weight[others[unpack(key)[1]]] = 0
    return predictions
