"""Study 1's fitness: user-based filtering scored on samples of users, fast enough for a GA.

A genome has the source's genes. P picks the rule for neighbours: the N nearest (P = 1 or 3), or all whose
weight is above corrT (P = 0 or 2). With P = 0 or 1, a user's mean is taken over the co-rated items only.
A similarity that rests on fewer than sigT co-rated items is damped in proportion.
"""

from typing import Any

import numpy as np
import pandas as pd

from recutils.data.matrices import indicator
from recutils.data.ratings import Ratings
from recutils.data.splits import hold_out, shuffled_positions
from recutils.errors import NotApplicable
from recutils.evaluation.intervals import Estimate, ratio
from recutils.genetic import Genome
from recutils.kernels.sparse import sparse
from recutils.kernels.thresholded_knn import predict_from_neighbours
from recutils.models.ranking import rank_pairs
from recutils.models.similarity import Similarities

MOST_PAIRS = 10_000_000  # of users who are compared in one sample; larger data gets fewer users


def uses_top_n(genome: Genome) -> bool:
    """Whether the genome takes the N nearest neighbours, rather than all above corrT."""
    return genome["P"] in (1, 3)


class Sample:
    """A tenth of the users with `min_ratings` ratings or more, each with a tenth of their ratings withheld.

    Samples for tuning and `final` ones withhold from two separate halves of the ratings. Similarities are
    computed once, and then serve every genome.
    """

    def __init__(self, ratings: Ratings, seed: Any, min_ratings: int = 10, final: bool = False) -> None:
        rng = np.random.default_rng(seed)
        quotas = _draw_quotas(ratings, min_ratings, rng)
        self.train, test = hold_out(ratings, _draw_withheld(ratings, quotas, final, rng))
        self.test = test.subset(np.lexsort((test.item, test.user)))  # the order of the predictions
        self.users = np.unique(test.user)
        self._ratings = ratings
        self._withheld = sparse(test.by_user[self.users])
        self._similarities: dict[str, np.ndarray] = {}

    def prepare(self, genomes: list[Genome]) -> "Sample":
        """Compute the similarities that these genomes use."""
        # Pearson compares raw ratings, so its co-rated means serve every similarity.
        kinds: list[Any] = ["pearson", *(genome.get("similarity", "pearson") for genome in genomes)]
        for kind in kinds:
            if kind not in self._similarities:
                similarities = Similarities(self.train, "user", kind)
                co_rated = similarities.co_rated(similarities.rows[self.users], self.users)
                if kind == "pearson":
                    self._co_rated = co_rated
                self._similarities[kind] = co_rated.similarities
        return self

    def predict(self, genome: Genome) -> np.ndarray:
        """A prediction for each rating of `test`, or NaN where no neighbour rated the item."""
        similarities = self.prepare([genome])._similarities[genome.get("similarity", "pearson")]
        predictions = predict_from_neighbours(
            self.users,
            self._withheld,
            self._co_rated._replace(similarities=similarities),
            sparse(self.train.by_item),
            self.train.user_means,
            significance=max(float(genome["sigT"]), 1.0),
            most_neighbours=int(genome["N"]) if uses_top_n(genome) else len(self.train.users),
            threshold=0.0 if uses_top_n(genome) else float(genome["corrT"]),
            co_rated_means=genome["P"] in (0, 1),
        )
        return predictions.clip(*self.train.scale)

    def fitness(self, genome: Genome) -> float:
        """MAE, with 0 predicted where there is no neighbour."""
        return float(np.abs(np.nan_to_num(self.predict(genome)) - self.test.value).mean())

    def cases(self, genome: Genome) -> pd.DataFrame:
        """A row for each withheld rating: user, rating, prediction, first, liked and predicted_liked.

        `first` marks a user's highest prediction, and `predicted_liked` one that is high enough to be liked.
        """
        test, predictions = self.test, self.predict(genome)
        rows, covered = np.searchsorted(self.users, test.user), ~np.isnan(predictions)
        ranking = rank_pairs(
            rows[covered],
            test.item[covered],
            predictions[covered],
            self._ratings.user_hashes[self.users],
            self._ratings.item_hashes,
            n=1,
        )
        return pd.DataFrame(
            {
                "user": test.user,
                "rating": test.value,
                "prediction": predictions,
                "first": covered & (test.item == ranking.items[rows, 0]),
                "liked": test.value >= self.train.liked,
                "predicted_liked": predictions >= self.train.liked,
            }
        )


def _draw_quotas(ratings: Ratings, min_ratings: int, rng: np.random.Generator) -> np.ndarray:
    """How many ratings to withhold from each user: none, unless they are drawn."""
    eligible = np.flatnonzero(ratings.user_counts >= min_ratings)
    if len(eligible) < 10:
        raise NotApplicable(f"Fewer than 10 users have {min_ratings} ratings or more.")
    drawn = rng.choice(eligible, max(10, len(eligible) // 10), replace=False)
    co_raters = indicator(ratings.by_user[drawn], float) @ ratings.item_counts
    drawn = drawn[np.cumsum(co_raters.clip(max=len(ratings.users))) <= MOST_PAIRS]
    quotas = np.zeros(len(ratings.users), int)
    quotas[drawn] = np.maximum(1, ratings.user_counts[drawn] // 10)
    return quotas


def _draw_withheld(ratings: Ratings, quotas: np.ndarray, final: bool, rng: np.random.Generator) -> np.ndarray:
    """A mask of each user's quota of ratings, from the final half of the ratings or from the other."""
    # Seed 0, so that every sample has the same two halves.
    in_final_half = np.random.default_rng(0).integers(2, size=len(ratings), dtype=bool)
    eligible = np.flatnonzero((in_final_half == final) & (quotas > 0)[ratings.user])
    within_quota = shuffled_positions(ratings.subset(eligible), rng) < quotas[ratings.user[eligible]]
    withheld = np.zeros(len(ratings), bool)
    withheld[eligible[within_quota]] = True
    return withheld


def sample_summary(cases: pd.DataFrame) -> dict[str, Estimate]:
    """The source's five measures, from the `cases` of one or more samples."""
    users, covered = cases["user"], cases["prediction"].notna()
    errors = (cases["prediction"].fillna(0) - cases["rating"]).abs()
    liked, predicted_liked = cases["liked"].astype(int), cases["predicted_liked"].astype(int)
    return {
        "fitness": ratio(users, errors),
        "MAE": ratio(users, errors * covered, covered),
        "coverage": ratio(users, covered),
        "F1": ratio(users, 2 * liked * predicted_liked, liked + predicted_liked),
        "P@1": ratio(users, liked * cases["first"], cases["first"]),
    }
