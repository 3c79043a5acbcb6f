"""Import behaviour, which only a new process shows."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import scmingle

TOPICS_SCRIPT = """
genes = sm.datasets.simulate_rna(100, n_genes=100)
sm.tl.lda_topics(genes, 3, n_jobs=2)
sm.tl.kmedoids(genes, 3)
"""
ANNOTATION_SCRIPT = """
peaks = sm.datasets.simulate_peaks(100, n_peaks=300, n_types=3)
sm.tl.annotate(peaks[::2].copy(), peaks[1::2].copy(), "cell_type")
"""
PAPER_SCRIPT = ANNOTATION_SCRIPT.replace('"cell_type"', '"cell_type", recipe="paper"')


def run_script(script, **options):
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


def get_imported_modules(script):
    return set(run_script(f"{script}\nimport sys; print(*sys.modules)"))


def test_import_and_cli_help_load_no_numerical_libraries():
    script = "import scmingle, scmingle.cli._parser as parser; parser.make_parser().format_help()"
    assert not get_imported_modules(script) & {"torch", "matplotlib", "numba", "anndata", "numpy"}


def test_topics_and_annotation_load_neither_torch_nor_matplotlib():
    assert not get_imported_modules(f"import scmingle as sm{TOPICS_SCRIPT}{ANNOTATION_SCRIPT}") & {
        "torch",
        "matplotlib",
    }


@pytest.mark.parametrize(
    "statements",
    [f"import torch{TOPICS_SCRIPT}{PAPER_SCRIPT}", TOPICS_SCRIPT + PAPER_SCRIPT + TOPICS_SCRIPT],
    ids=["torch", "numba"],
)
def test_torch_and_numba_load_in_either_order(statements):
    assert {"torch", "numba"} <= get_imported_modules(f"import scmingle as sm\n{statements}")


def test_kernels_run_without_writable_cache_directory(tmp_path):
    # Permissions do not restrict root, so regular files occupy the paths of numba's cache directories.
    package = tmp_path / "scmingle"
    shutil.copytree(Path(scmingle.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    for source in package.rglob("__init__.py"):
        source.with_name("__pycache__").touch()
    unwritable_path = str(package / "__pycache__")
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "HOME": unwritable_path, "XDG_CACHE_HOME": unwritable_path}
    environment.pop("NUMBA_CACHE_DIR", None)
    script = """
import scmingle as sm
peaks = sm.datasets.simulate_peaks(20, n_peaks=50)
print(sm.__file__, sm.pp.unify_peaks([peaks, peaks])[0].X.sum() == peaks.X.sum())
"""
    assert run_script(script, env=environment) == [str(package / "__init__.py"), "True"]
    assert not list(tmp_path.rglob("*.nbi"))


def test_every_public_name_has_docstring_and_api_entry():
    api_entries = (Path(__file__).parents[1] / "docs" / "api.md").read_text().split()
    for namespace in ("pp", "tl", "pl", "get", "metrics", "datasets"):
        for name in getattr(scmingle, namespace).__all__:
            docstring = getattr(getattr(scmingle, namespace), name).__doc__
            assert docstring
            assert not re.search(r"^ *\{\w+\}$", docstring, re.MULTILINE), f"{name} has an unexpanded placeholder"
            assert f"{namespace}.{name}" in api_entries
