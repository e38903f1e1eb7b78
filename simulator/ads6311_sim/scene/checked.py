"""The base of what users write to describe a scene, and the kinds of value in it."""

import reprlib
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from ads6311_core.errors import InputError
from ads6311_core.model import choices

FARTHEST_M = 10_000.0  # float32 still resolves a millimetre here


class SceneError(InputError):
    """A mistake in the value with that key."""

    def __init__(self, message: str, key: str | None = None, skip: int = 0) -> None:
        super().__init__(message)
        self.key, self.skip = key, skip
        """How many earlier entries of a list have that key too."""


class Checked(BaseModel):
    """Frozen, and refuses a bad value with SceneError."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def __init__(self, /, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            # A misspelt key also leaves the right one missing, and is the cause.
            problem = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
            key, cause = str(problem["loc"][0]), problem["msg"].removeprefix("Value error, ").rstrip(".")
            if problem["type"] == "extra_forbidden":
                raise SceneError(f"There is no key {key!r}. {choices(key, type(self).model_fields)}", key) from None
            if key not in values:
                raise SceneError(f"{key} is missing. Add it.") from None
            raise SceneError(f"{key} = {reprlib.repr(values[key])} cannot be used. {cause}.", key) from None


def _three(value: Any) -> Any:
    if isinstance(value, str | dict) or not hasattr(value, "__len__") or len(value) != 3:
        raise ValueError("Give three numbers: [x, y, z]")
    return tuple(value)


def _two_or_three(value: Any) -> Any:
    return _three((*value, 0.0) if isinstance(value, list | tuple | np.ndarray) and len(value) == 2 else value)


Number = Annotated[float, Field(strict=True, ge=-FARTHEST_M, le=FARTHEST_M)]
Length = Annotated[float, Field(strict=True, ge=1e-4, le=FARTHEST_M)]
Vector = Annotated[tuple[Number, Number, Number], BeforeValidator(_two_or_three)]
"""x, y and z, which is 0 if it is left out."""
Size = Annotated[tuple[Length, Length, Length], BeforeValidator(_three)]
