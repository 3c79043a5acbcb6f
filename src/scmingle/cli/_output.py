"""Write the output files of a subcommand, so that either all of them appear or none."""

import os
import re
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import pandas as pd
from mudata import MuData

from .._data.containers import Data
from .._data.peak_sets import OTHER_PEAKS
from .._io.report import Report
from .._io.writing import make_safe_file_names, write_atomically

REPORT_FILES = "report.html", "summary.json"
PEAK_DIRECTORY = "specific_peaks"

_FORMULA_PREFIX = re.compile(r"\s*[=+\-@]|[\t\r]")


@contextmanager
def stage_outputs(
    output_directory: Path, names: Sequence[str], overwrite: bool, input_paths: Sequence[Path | str | None] = ()
) -> Iterator[dict[str, Path]]:
    """Yield a temporary path for each name. The files are moved to ``output_directory`` if the block succeeds."""
    is_new_directory = not output_directory.exists()
    output_directory.mkdir(parents=True, exist_ok=True)
    with _lock_directory(output_directory):
        _validate_overwrite(output_directory, names, overwrite, input_paths)
        try:
            with ExitStack() as stack:
                temporary_paths = {}
                for name in names:
                    stage_output = _stage_bed_files if name == PEAK_DIRECTORY else write_atomically
                    temporary_paths[name] = stack.enter_context(stage_output(output_directory / name))
                yield temporary_paths
        except BaseException:
            if is_new_directory:
                with suppress(OSError):
                    output_directory.rmdir()
            raise
    print(f"Wrote {', '.join(names)} to {output_directory}")


def _validate_overwrite(
    output_directory: Path, names: Sequence[str], overwrite: bool, input_paths: Sequence[Path | str | None]
) -> None:
    """Raise ``FileExistsError`` if an output would replace an input or, unless ``overwrite`` is set, any file."""
    existing_paths = [output_directory / name for name in names if (output_directory / name).exists()]
    if PEAK_DIRECTORY in names:
        existing_paths += (output_directory / PEAK_DIRECTORY).glob("*.bed")
    for input_path in (Path(path).expanduser() for path in input_paths if path):
        if input_path.exists() and any(map(input_path.samefile, existing_paths)):
            raise FileExistsError(
                f"The results would replace the input {input_path}. Choose another directory with --out."
            )
    if existing_paths and not overwrite:
        raise FileExistsError(f"{existing_paths[0]} exists. Pass --overwrite, or choose another directory with --out.")


@contextmanager
def _stage_bed_files(directory: Path) -> Iterator[Path]:
    """Yield a temporary directory, whose BED files replace those of the previous run if the block succeeds."""
    table_path = directory.with_suffix(".csv")
    previous_types = []
    if table_path.exists():
        previous_types = pd.read_csv(table_path, dtype=str, na_filter=False).get("cell_type", [])
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=directory.parent) as temporary_directory:
        yield Path(temporary_directory)
        directory.mkdir(exist_ok=True)
        # Delete only the files of the previous run; any others were added by the user.
        for stem in make_safe_file_names([*dict.fromkeys(previous_types), OTHER_PEAKS]):
            (directory / f"{stem}.bed").unlink(missing_ok=True)
        for path in Path(temporary_directory).iterdir():
            path.replace(directory / path.name)


@contextmanager
def _lock_directory(directory: Path) -> Iterator[None]:
    """Hold an exclusive ``flock`` on the directory, which needs no lock file and is released if the process dies."""
    if sys.platform == "win32":
        yield
        return
    import fcntl

    descriptor = os.open(directory, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            message = f"Another run is writing to {directory}. Choose another directory with --out."
            raise FileExistsError(message) from None
        except OSError:  # Some network file systems do not support locks.
            pass
        yield
    finally:
        os.close(descriptor)


def get_data_suffix(data: Data) -> str:
    return ".h5mu" if isinstance(data, MuData) else ".h5ad"


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write a CSV file for spreadsheets: with a byte-order mark, and with formulas escaped."""
    text_columns = table.select_dtypes(exclude=["number", "bool"]).astype(object)
    table = table.assign(**{name: column.map(_escape_formula) for name, column in text_columns.items()})
    table.to_csv(path, index=False, encoding="utf-8-sig", float_format="%.6g")


def _escape_formula(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and _FORMULA_PREFIX.match(value) else value


def write_report(report: Report, paths: Mapping[str, Path]) -> None:
    """Write ``report.html``, ``summary.json``, and each figure of the report that has an entry in ``paths``."""
    paths["report.html"].write_text(report.to_html(), encoding="utf-8")
    paths["summary.json"].write_text(report.to_json(), encoding="utf-8")
    for section in report.sections:
        if section.name in paths and isinstance(section.content, bytes):
            paths[section.name].write_bytes(section.content)
