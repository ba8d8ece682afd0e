"""A model is a frozen, validated dataclass of hyperparameters."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from functools import cache
from numbers import Integral, Real
from types import UnionType
from typing import Annotated, Any, ClassVar, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np
import pandas as pd

from recutils.data.ratings import Ratings, as_ratings
from recutils.errors import DataError
from recutils.models.fitted import Fitted
from recutils.models.scorer import Scorer
from recutils.threads import one_blas_thread

# A field's annotation is its validation.
Count = Annotated[int, "a whole number from 1", lambda x: isinstance(x, Integral) and x >= 1]
Whole = Annotated[int, "a whole number from 0", lambda x: isinstance(x, Integral) and x >= 0]
Amount = Annotated[float, "a number from 0", lambda x: isinstance(x, Real) and 0 <= float(x) < math.inf]
Positive = Annotated[float, "a number above 0", lambda x: isinstance(x, Real) and 0 < float(x) < math.inf]


@dataclass(frozen=True)
class Model(ABC):
    # False where scores only order items. Such a model has no opinion on ratings, so `predict` falls back.
    predicts_ratings: ClassVar[bool] = True

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if isinstance(value, np.generic):  # a small NumPy integer would overflow in sizes
                object.__setattr__(self, field.name, value := value.item())
            if wanted := _unmet(_hints(type(self))[field.name], value):
                raise ValueError(f"{type(self).__name__}: {field.name} must be {wanted}, not {value!r}.")

    @abstractmethod
    def scorer(self, ratings: Ratings) -> Scorer:
        """Learn from the ratings."""

    def fit(self, ratings: Ratings | pd.DataFrame) -> Fitted:
        ratings = as_ratings(ratings)
        if len(ratings) == 0:
            raise DataError("There are no ratings to fit.")
        with one_blas_thread():
            scorer = self.scorer(ratings)
        scorer.n_items = len(ratings.items)
        return Fitted(self.label, ratings, scorer, self.predicts_ratings)

    @property
    def label(self) -> str:
        """The name, with the settings that differ from the defaults."""
        values = {field.name: (getattr(self, field.name), field.default) for field in fields(self)}
        changed = ", ".join(f"{name}={value!r}" for name, (value, usual) in values.items() if value != usual)
        return f"{type(self).__name__}({changed})" if changed else type(self).__name__


@cache
def _hints(model: Any) -> dict[str, Any]:
    return get_type_hints(model, include_extras=True)


def _unmet(hint: Any, value: Any) -> str:
    """What the annotation asks for, if the value does not meet it."""
    origin, parts = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return "" if parts[2](value) and not isinstance(value, bool) else parts[1]
    if origin is Literal:
        return "" if value in parts else f"one of {list(parts)}"
    if origin in (Union, UnionType):  # always `X | None`
        return "" if value is None else _unmet(parts[0], value)
    if origin is tuple and ... not in parts:
        fits = isinstance(value, tuple) and len(value) == len(parts) and not any(map(_unmet, parts, value))
        return "" if fits else f"a tuple of {len(parts)}, each {_unmet(parts[0], None)}"
    return "True or False" if hint is bool and not isinstance(value, bool) else ""
