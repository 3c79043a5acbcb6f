"""Functions shared by the annotation report and the topic report."""

import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any

from .._data.containers import Target
from .._data.results import require_current

N_TOP_FEATURES = 8
_PATH_OPTIONS = ("genes", "markers", "chain")
_REPORTED_PACKAGES = ("scmingle-tools", "anndata", "mudata", "numpy", "pandas", "numba")


def is_current(target: Target, derived_key: str, source_key: str) -> bool:
    """Return whether ``uns[derived_key]`` exists and was computed from the current ``uns[source_key]``."""
    try:
        require_current(target, derived_key, "")
    except KeyError, ValueError:
        return False
    return target.get_result(derived_key)["sources"].get("fit") == source_key


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def collect_warnings(target: Target, keys: list[str]) -> list[str]:
    """Return the warnings that are stored in the results ``keys``."""
    return [str(warning) for result in _get_results(target, keys) for warning in result["warnings"]]


def collect_settings(target: Target, keys: list[str]) -> dict[str, dict[str, Any]]:
    """Return the ``parameters`` of the results ``keys``, and the package ``versions``.

    Paths are reduced to file names, so that the report discloses no directory.
    """
    parameters = {
        f"{result['made_by']}: {name}": Path(value).name if name in _PATH_OPTIONS else value
        for result in _get_results(target, keys)
        for name, value in sorted(result["params"].items())
    }
    versions = {package: version(package) for package in _REPORTED_PACKAGES} | {"python": platform.python_version()}
    return {"parameters": parameters, "versions": versions}


def _get_results(target: Target, keys: list[str]) -> list[Any]:
    return [target.get_result(key) for key in keys if key in target.adata.uns]
