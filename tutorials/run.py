"""Execute the specified notebooks, by default all, and store their outputs.

If the test data are available, their copies of the downloads populate the cache and no network is needed. They also
provide the sample that represents the user's data; without them, the notebooks that read it are skipped.
"""

import argparse
import os
import shutil
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient

from scmingle.datasets._download import SOURCES

TUTORIALS_DIRECTORY = Path(__file__).resolve().parent
DATA_DIRECTORY = Path(os.environ.get("SCMINGLE_TEST_DATA", TUTORIALS_DIRECTORY.parents[1] / "shared" / "data"))
USER_SAMPLE_FILE_NAME = "bone_marrow.h5ad"


def copy_test_data(working_directory):
    """Copy the downloads and the user sample to ``working_directory``, and make it the download cache."""
    for dataset, source in SOURCES.items():
        (working_directory / dataset).mkdir()
        source_directory = DATA_DIRECTORY / ("genome/genes" if dataset.startswith("gene_starts") else "upstream")
        for file_name in source.checksums:
            shutil.copyfile(source_directory / file_name, working_directory / dataset / file_name)
    os.environ["SCMINGLE_CACHE"] = str(working_directory)
    shutil.copyfile(DATA_DIRECTORY / "atac" / "granja_bmmc.h5ad", working_directory / USER_SAMPLE_FILE_NAME)


def execute_notebook(path, working_directory):
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, timeout=900, record_timing=False, coalesce_streams=True).execute(cwd=working_directory)
    notebook.metadata = {"kernelspec": notebook.metadata.kernelspec, "language_info": {"name": "python"}}
    for cell in notebook.cells:
        if cell.cell_type == "code":
            # stderr holds progress bars, and warnings that contain local paths.
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
    return notebook


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("notebooks", nargs="*", type=Path, default=sorted(TUTORIALS_DIRECTORY.glob("*.ipynb")))
    parser.add_argument("--discard", action="store_true", help="execute the notebooks without modifying their files")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as working_directory:
        if DATA_DIRECTORY.is_dir() or os.environ.get("SCMINGLE_REQUIRE_DATA") == "1":
            copy_test_data(Path(working_directory))
        has_user_sample = Path(working_directory, USER_SAMPLE_FILE_NAME).exists()
        for path in options.notebooks:
            if USER_SAMPLE_FILE_NAME in path.read_text() and not has_user_sample:
                print(f"Skipping {path.name}, which requires the test data")
                continue
            print(f"Running {path.name}", flush=True)
            notebook = execute_notebook(path, working_directory)
            if not options.discard:
                nbformat.write(notebook, path)


if __name__ == "__main__":
    main()
