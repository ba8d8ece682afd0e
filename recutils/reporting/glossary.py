"""The field's terms in plain words, for the report's first screen."""

import re
from collections.abc import Iterable

# Each pattern with its explanation.
TERMS = {
    r"\[-?\d": "Two numbers in brackets are a 95% interval: the range in which the true value probably lies.",
    r"\bevents\b": "Events are purchases, plays or clicks: signs of interest with no rating.",
    r"\bRMSE\b": "RMSE is the typical distance between a predicted rating and the real one; lower is better.",
    r"\bMAE\b": "MAE is the average distance between a predicted rating and the real one; lower is better.",
    r"\bnDCG\b": "nDCG says how near the top of a list a user's liked items come, from 0 to 1.",
    r"\brecall\b": "Recall is the share of a user's liked items that make it into their list.",
    r"\bprecision\b": "Precision is the share of a list that the user likes.",
    r"\bcoverage\b": "Coverage is the share of the items, or of the cases, that a model can serve.",
    r"\blong tail\b": "The long tail is all items but the most popular, which hold a third of the ratings.",
    r"\b(genetic algorithm|GA)\b": "A genetic algorithm (GA) searches by mixing the best settings so far.",
    r"\bfitness\b": "Fitness is the MAE if 0 is predicted where the model has no opinion; lower is better.",
    r"\buser-based\b": "User-based filtering predicts from the most similar users, the neighbours.",
    r"\bschemes?\b": "A scheme is a choice of means to predict from; scheme 6 keeps the most.",
    r"\bgrids?\b": "A grid is the number of user clusters by the number of item clusters.",
    r"\b(Pure)?SVD\b": "SVD describes users and items by a few learned numbers; PureSVD takes unrated as 0.",
    r"\bsd\b": "The sd, or standard deviation, is the typical size of the noise.",
    r"\bcollaborative\b": "A collaborative model recommends what similar users liked.",
    r"\bcontent-based\b": "A content-based one recommends items that resemble those that the user liked.",
    r"\bknowledge-based\b": "A knowledge-based one recommends items that meet the user's requirements.",
}


class Glossary:
    """Explains each term once, where it first appears."""

    def __init__(self) -> None:
        self._unexplained = dict(TERMS)

    def explain(self, texts: Iterable[str]) -> str:
        """The explanations of the terms in these texts that have had none yet."""
        text = " ".join(texts)
        found = [pattern for pattern in self._unexplained if re.search(pattern, text, re.IGNORECASE)]
        return " ".join(self._unexplained.pop(pattern) for pattern in found)
