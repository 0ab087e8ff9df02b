"""The one error that users are meant to read."""

from importlib import import_module
from typing import Any


class InputError(ValueError):
    """A file, setting or device cannot be used. The message is one line: what, then why."""


def require_extra(module: str, extra: str, purpose: str) -> Any:
    """Import an optional dependency, or say how to get it."""
    try:
        return import_module(module)
    except ModuleNotFoundError:
        raise InputError(f'{purpose} needs {module}: pip install ".[{extra}]"') from None
