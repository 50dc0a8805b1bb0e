"""Typed settings of methods, data sets and protocols."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from cdfss.errors import BenchError, unknown


class Settings(BaseModel):
    """Subclass this with one field, with a default, for each setting."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    @classmethod
    def parse(cls, values: Mapping[str, Any], owner: str) -> Self:
        """Validate what a user typed for `owner`."""
        for name in values:
            if name not in cls.model_fields:
                raise unknown(f"{owner} setting", name, cls.model_fields)
        try:
            return cls.model_validate(dict(values))
        except ValidationError as error:
            raise BenchError(f"Bad {owner} setting: {explain(error)}") from None


def explain(error: ValidationError) -> str:
    """The first few faults, on one line."""
    faults = [(".".join(map(str, fault["loc"])), fault["msg"]) for fault in error.errors()[:3]]
    return "; ".join(f"{place}: {message}" if place else message for place, message in faults) + "."
