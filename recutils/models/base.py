"""The base class of every model."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from recutils.data.ratings import Ratings, as_ratings
from recutils.errors import DataError
from recutils.models.fitted import Fitted
from recutils.models.scorer import Scorer
from recutils.models.settings import validate
from recutils.threads import one_blas_thread


@dataclass(frozen=True)
class Model(ABC):
    """A method with its settings, before it has seen any data.

    A subclass is a frozen dataclass whose fields are the settings, and it defines `scorer`. A field that
    is annotated with a `Literal` or a pydantic constraint, such as `PositiveInt`, is checked on creation.

    Attributes:
        predicts_ratings: False for a ranker, whose scores only put items in order. A ranker gets no
            RMSE or MAE, and is tuned for nDCG. On events every model is a ranker.
        needs_ratings: True for a model that makes no sense on events, and so refuses them.
    """

    predicts_ratings: ClassVar[bool] = True
    needs_ratings: ClassVar[bool] = False

    def __post_init__(self) -> None:
        for field in fields(self):
            object.__setattr__(self, field.name, _without_numpy(getattr(self, field.name)))
        validate(self)

    @abstractmethod
    def scorer(self, ratings: Ratings) -> Scorer:
        """Learn from ratings. This is the one method that a new model must define.

        Args:
            ratings: The training set. Some of its users and items may have no ratings in it.

        Returns:
            A scorer that is ready to use, so that one model can build on another's.
        """

    def fit(self, ratings: Ratings | pd.DataFrame) -> Fitted:
        """Learn from ratings. The model itself does not change.

        Args:
            ratings: The training set, or a table that `Ratings.from_frame` takes.

        Returns:
            The fitted model, which predicts and recommends in the data's own ids.

        Raises:
            NotApplicable: The model cannot run on this data, or would need too much memory.
        """
        ratings = as_ratings(ratings)
        if len(ratings) == 0:
            raise DataError("There are no ratings to fit.")
        if self.needs_ratings:
            ratings.require_ratings("A model that is fitted to rating values")
        with one_blas_thread():
            scorer = self.scorer(ratings)
        if not isinstance(scorer, Scorer):
            raise TypeError(
                f"{type(self).__name__}.scorer must return a ru.Scorer, not a {type(scorer).__name__}. "
                "To use another model, call its scorer method and not fit."
            )
        return Fitted(self, ratings, scorer)

    @property
    def label(self) -> str:
        """The model's name, with the settings that differ from the defaults."""
        changed = [
            f"{field.name}={getattr(self, field.name)!r}"
            for field in fields(self)
            if getattr(self, field.name) != field.default
        ]
        name = type(self).__name__
        return f"{name}({', '.join(changed)})" if changed else name


def _without_numpy(value: Any) -> Any:
    """NumPy's numbers as Python's, since a small NumPy integer would overflow in sizes."""
    if type(value) is tuple:
        return tuple(map(_without_numpy, value))
    return value.item() if isinstance(value, np.generic) else value
