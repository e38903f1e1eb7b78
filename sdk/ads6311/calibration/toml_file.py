"""Reading a record from a TOML file that a person wrote."""

import os
from typing import TypeVar

from pydantic import ValidationError

from ads6311.calibration.record import Record, first_fault
from ads6311_core.errors import InputError
from ads6311_core.files import read_toml

Kind = TypeVar("Kind", bound=Record)


def load_toml(model: type[Kind], path: str | os.PathLike[str], what: str, advice: str) -> Kind:
    """Raises InputError, with a message that calls the file `what` and ends in `advice`."""
    try:
        return model.model_validate(read_toml(path, what, advice), strict=True)
    except ValidationError as error:
        raise InputError(f"{path}: {first_fault(error)}. {advice}") from error
