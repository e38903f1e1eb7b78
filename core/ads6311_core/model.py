"""The base of the records that users fill in."""

import difflib
from collections.abc import Collection, Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic.functional_validators import ModelWrapValidatorHandler

from ads6311_core.errors import SettingsError


class SettingsModel(BaseModel):
    """Frozen, and refuses bad values with SettingsError however it is built."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="wrap")
    @classmethod
    def _explain(cls, values: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        try:
            return handler(values)
        except ValidationError as error:
            raise SettingsError(explain(error, cls)) from error

    def replace(self, **changes: Any) -> Self:
        """A validated copy with these changes."""
        return self.model_validate({name: getattr(self, name) for name in self.model_fields_set} | changes)

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """pydantic's own would skip the checks, and ignore a misspelt name."""
        return self.replace(**(update or {}))

    def __setattr__(self, name: str, value: Any) -> None:
        raise SettingsError(f"{type(self).__name__} cannot be changed. Make a copy with replace({name}=...).")


def choices(wrong: object, known: Collection[str]) -> str:
    """The next step after a name that is not known."""
    close = difflib.get_close_matches(str(wrong)[:100].lower(), known, 1)
    return f"{f'Did you mean {close[0]!r}? ' if close else ''}Choose from: {', '.join(known)}."


def explain(error: ValidationError, model: type[BaseModel], whole: str | None = None) -> str:
    """pydantic's complaints as sentences. `whole` names the value that was validated, if it is not the model."""
    problems, missing = [], []
    for problem in error.errors():
        name = whole or (str(problem["loc"][0]) if problem["loc"] else model.__name__)
        if problem["type"] == "extra_forbidden":
            problems.append(f"{model.__name__} has no {name!r}. {choices(name, model.model_fields)}")
        elif problem["type"] == "missing" and len(problem["loc"]) == 1:
            missing.append(name)
        else:
            problems.append(f"{name}={problem['input']!r} cannot be used. {problem['msg']}.")
    return " ".join(problems + [f"{model.__name__} needs {', '.join(missing)}."] * bool(missing))
