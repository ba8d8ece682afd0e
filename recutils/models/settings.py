"""The types of a model's settings. A field's annotation is its validation."""

from dataclasses import fields
from functools import cache
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

PositiveInt = Annotated[int, Field(ge=1)]
NonNegativeInt = Annotated[int, Field(ge=0)]
PositiveFloat = Annotated[float, Field(gt=0, allow_inf_nan=False)]
NonNegativeFloat = Annotated[float, Field(ge=0, allow_inf_nan=False)]


def validate(model: Any) -> None:
    """Raise a ValueError that names the first setting of a model that breaks its annotation."""
    kind: Any = type(model)
    for name, validator in _validators(kind).items():
        value = getattr(model, name)
        try:
            validator.validate_python(value)
        except ValidationError as error:
            rule = error.errors()[0]["msg"]
            raise ValueError(f"{kind.__name__}: {name}={value!r} is not allowed. {rule}.") from None


@cache
def _validators(model: Any) -> dict[str, TypeAdapter]:
    hints = get_type_hints(model, include_extras=True)
    config = ConfigDict(strict=True, arbitrary_types_allowed=True)
    return {
        field.name: TypeAdapter(hints[field.name], config=config)
        for field in fields(model)
        if _states_a_rule(hints[field.name])
    }


def _states_a_rule(hint: Any) -> bool:
    """A plain annotation such as `int` is only a hint. A bool is checked, since "no" would be true."""
    return (
        hint is bool or get_origin(hint) in (Annotated, Literal) or any(map(_states_a_rule, get_args(hint)))
    )
