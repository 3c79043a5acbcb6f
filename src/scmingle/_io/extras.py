"""Import optional dependencies."""

from importlib import import_module
from typing import Any


def import_extra(module: str, extra: str) -> Any:
    """Import ``module``, or raise ``ModuleNotFoundError`` with the command that installs ``extra``."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"This function requires {module}. In your clone of scmingle, run: pip install '.[{extra}]'", name=module
        ) from error
