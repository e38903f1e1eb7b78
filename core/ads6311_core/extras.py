"""Importing a library that only an extra installs."""

import importlib
from types import ModuleType

from ads6311_core.errors import InputError


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or raise InputError that names the extra which brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"This needs {module}, which cannot be imported ({error}). Install the extra ads6311[{extra}]: "
            f"in the project's folder, run `pip install '.[{extra}]'`."
        ) from error
