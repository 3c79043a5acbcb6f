"""Compare run time and memory with an earlier commit: released.py COMMIT [TASK ...].

Each version runs each task of speed_tasks.py in a separate process, with the same libraries. The time is the minimum
of two calls, and the memory is the peak of the process.
"""

import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
import warnings
from pathlib import Path

from common import get_peak_memory_gb, report_results, time_call
from speed_tasks import TASKS

REPOSITORY_ROOT = Path(__file__).parents[1]
MAX_SECONDS_TO_REPEAT = 40


def measure_task(task_name, directory):
    """Print the time and peak memory of a task as JSON."""
    warnings.simplefilter("ignore")
    function = TASKS[task_name](Path(directory))
    seconds = time_call(function)[0]
    if seconds <= MAX_SECONDS_TO_REPEAT:
        seconds = min(seconds, time_call(function)[0])
    print(json.dumps({"s": seconds, "GB": get_peak_memory_gb()}))


def measure_in_subprocess(source_directory, task_name, directory):
    """Run ``measure_task`` with scmingle imported from ``source_directory``, and return its measurements."""
    command = [sys.executable, "-c", f"import released; released.measure_task({task_name!r}, {str(directory)!r})"]
    python_path = os.pathsep.join([str(source_directory), str(REPOSITORY_ROOT / "benchmarks")])
    process = subprocess.run(command, env=os.environ | {"PYTHONPATH": python_path}, check=True, stdout=subprocess.PIPE)
    return json.loads(process.stdout)


def extract_source(commit, directory):
    process = subprocess.run(["git", "archive", commit, "src"], cwd=REPOSITORY_ROOT, check=True, stdout=subprocess.PIPE)
    with tarfile.open(fileobj=io.BytesIO(process.stdout)) as archive:
        archive.extractall(directory)
    return directory / "src"


def write_inputs(directory):
    # The subprocesses import this module, and an earlier commit may lack the private modules that atlas_files uses.
    from atlas_files import write_peaks, write_rna

    write_rna(directory / "genes.h5ad", 20_000, n_topics=20, rng=11)
    write_peaks(directory / "query.h5ad", 20_000, n_peaks=100_000, n_types=12, rng=11)
    write_peaks(directory / "reference.h5ad", 5000, n_peaks=100_000, n_types=12, rng=12)


def main():
    commit, *task_names = sys.argv[1:]
    rows = []
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        baseline_source = extract_source(commit, directory)
        write_inputs(directory)
        for task_name in task_names or TASKS:
            current = measure_in_subprocess(REPOSITORY_ROOT / "src", task_name, directory)
            baseline = measure_in_subprocess(baseline_source, task_name, directory)
            rows.append(
                {
                    "task": task_name,
                    **current,
                    "baseline s": baseline["s"],
                    "baseline GB": baseline["GB"],
                    "speed-up": baseline["s"] / current["s"],
                }
            )
            print(rows[-1], flush=True)
    report_results("released", rows)


if __name__ == "__main__":
    main()
