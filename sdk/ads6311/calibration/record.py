"""The base of the calibration's parts: frozen pydantic models whose fields may be arrays."""

from typing import Annotated, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from pydantic import BaseModel, ConfigDict, GetPydanticSchema, ValidationError
from pydantic_core import core_schema

from ads6311_core.geometry import COLS, ROWS


def array_field(
    dtype: DTypeLike | None, *shape: int | None, least: float | None = None, finite: bool = True
) -> GetPydanticSchema:
    """Validate a field as a read-only array. None keeps the given type, or allows any length but zero."""

    def validate(value: Any) -> NDArray[Any]:
        given = np.asarray(value)
        if given.dtype.kind not in "biuf":
            raise ValueError(f"must hold numbers, not {given.dtype}")
        if given.ndim != len(shape) or any(n != (want or n or 1) for n, want in zip(given.shape, shape, strict=True)):
            wanted = ", ".join(str(n or "n") for n in shape)
            raise ValueError(f"must have shape [{wanted}], not {list(given.shape)}")
        array = np.array(given, dtype, order="C")
        if finite and not np.isfinite(array).all():
            raise ValueError("must be finite")
        if least is not None and (array < least).any():
            raise ValueError(f"must be at least {least}")
        array.flags.writeable = False
        return array

    return GetPydanticSchema(lambda *_: core_schema.no_info_plain_validator_function(validate))


Curve = Annotated[NDArray[np.float64], array_field(np.float64, None, least=0)]
Table = Annotated[NDArray[np.float64], array_field(np.float64, None, None)]
RateMap = Annotated[NDArray[np.float32], array_field(np.float32, ROWS, COLS, least=0)]


class Record(BaseModel):
    """Immutable, and equal to another with the same values."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and all(
            np.array_equal(value, getattr(other, name))
            if isinstance(value, np.ndarray)
            else value == getattr(other, name)
            for name, value in self
        )

    def __hash__(self) -> int:
        return hash(tuple(value.shape if isinstance(value, np.ndarray) else value for _, value in self))

    def __repr_args__(self) -> list[tuple[str, Any]]:
        return [(name, f"array{list(v.shape)}" if isinstance(v, np.ndarray) else v) for name, v in self]


def first_fault(error: ValidationError) -> str:
    """The first of pydantic's complaints, in one line."""
    fault = error.errors()[0]
    place, message = ".".join(map(str, fault["loc"])), fault["msg"].removeprefix("Value error, ")
    return f"{place}: {message}" if place else message
