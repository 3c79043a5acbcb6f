"""Compare the time and held-out likelihood of ``tl.lda_topics``, MALLET, tomotopy and scikit-learn, on equal threads.

Usage: topics_solver.py [genes | peaks] [SOLVER ...].
The Gibbs samplers use the settings of the LDA authors' program: 500 iterations with MALLET's priors.
It requires ``pip install tomotopy``, and conda-forge's ``mallet`` with its environment's directory in ``MALLET_HOME``.

Each ``fit_*`` function returns the elapsed seconds, ``theta`` of shape ``(n_cells, n_topics)`` and ``beta`` of shape
``(n_features, n_topics)``.
"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import tomotopy
from anndata import AnnData
from common import load_dataset, report_results, time_call
from scipy.stats import gmean
from sklearn.decomposition import LatentDirichletAllocation
from sklearn.metrics import f1_score
from sklearn.neighbors import KNeighborsClassifier
from threadpoolctl import threadpool_limits
from topics_held_out import compute_log_likelihood, split_counts

import scmingle as sm

TOPIC_COUNTS = {
    "genes": {"rna/kang_ifnb": 12, "rna/sc_dropseq": 5, "rna/zheng_pbmc_facs": 19},
    "peaks": {"atac/buenrostro_bm0828": 8, "atac/snare_cortex": 12, "simulated": 8},
}
N_GIBBS_ITERATIONS = 500
DOCUMENT_TOPIC_PRIOR_SUM = 5
TOPIC_WORD_PRIOR = 0.01


def fit_scmingle(counts, n_topics, n_threads, feature_prefix="gene"):
    feature_names = [f"{feature_prefix}{index}" for index in range(counts.shape[1])]
    adata = AnnData(counts, var=pd.DataFrame(index=feature_names))
    seconds, _ = time_call(sm.tl.lda_topics, adata, n_topics, n_jobs=n_threads)
    return seconds, adata.obsm["X_lda"], adata.varm["lda"]


def fit_scikit_learn(counts, n_topics, n_threads):
    model = LatentDirichletAllocation(n_topics, n_jobs=n_threads, random_state=0)
    seconds, theta = time_call(model.fit_transform, counts)
    return seconds, theta, model.components_.T


def tokenize_cell(cell_counts):
    """Return one token per count of a CSR row: the feature index as a string."""
    return [str(feature_index) for feature_index in np.repeat(cell_counts.indices, cell_counts.data)]


def fit_tomotopy(counts, n_topics, n_threads):
    model = tomotopy.LDAModel(k=n_topics, alpha=DOCUMENT_TOPIC_PRIOR_SUM / n_topics, eta=TOPIC_WORD_PRIOR, seed=0)
    for cell_counts in counts:
        model.add_doc(tokenize_cell(cell_counts))
    seconds, _ = time_call(model.train, N_GIBBS_ITERATIONS, workers=n_threads)
    vocabulary_beta = np.column_stack([model.get_topic_word_dist(topic_index) for topic_index in range(n_topics)])
    beta = np.tile(vocabulary_beta.min(axis=0), (counts.shape[1], 1))
    beta[np.array(list(model.used_vocabs), int)] = vocabulary_beta
    return seconds, np.array([document.get_topic_dist() for document in model.docs]), beta


def run_mallet(command, working_directory):
    """Run a MALLET class with Java directly, because the heap limit of MALLET's launcher is too low."""
    mallet_home = Path(os.environ["MALLET_HOME"])
    class_path = f"{mallet_home}/class:{mallet_home}/lib/mallet-deps.jar"
    arguments = [mallet_home / "bin" / "java", "-Xmx6g", "-cp", class_path, *f"cc.mallet.{command}".split()]
    subprocess.run(arguments, cwd=working_directory, check=True, capture_output=True)


def fit_mallet(counts, n_topics, n_threads):
    import_command = "classify.tui.Csv2Vectors --input cells --output corpus --keep-sequence --token-regex [0-9]+"
    train_command = (
        f"topics.tui.TopicTrainer --input corpus --num-topics {n_topics} --num-iterations {N_GIBBS_ITERATIONS} "
        f"--random-seed 1 --num-threads {n_threads} --output-doc-topics theta --topic-word-weights-file beta"
    )
    with tempfile.TemporaryDirectory() as directory:
        documents = (f"cell none {' '.join(tokenize_cell(cell_counts))}\n" for cell_counts in counts)
        Path(directory, "cells").write_text("".join(documents))
        run_mallet(import_command, directory)
        seconds, _ = time_call(run_mallet, train_command, directory)
        document_topics = pd.read_table(Path(directory, "theta"), header=None)
        word_weights = pd.read_table(Path(directory, "beta"), names=["topic", "word", "weight"])
    beta = word_weights.pivot(index="word", columns="topic", values="weight")
    beta = beta.reindex(range(counts.shape[1]), fill_value=TOPIC_WORD_PRIOR)
    return seconds, document_topics.iloc[:, 2:].to_numpy(), beta.to_numpy()


SOLVERS = {"scmingle": fit_scmingle, "scikit-learn": fit_scikit_learn, "tomotopy": fit_tomotopy, "MALLET": fit_mallet}


def compute_knn_f1(theta, labels):
    """Return the leave-one-out macro-F1 of a 15-nearest-neighbor classifier under the Hellinger distance."""
    predictions = KNeighborsClassifier(15).fit(np.sqrt(theta), labels).predict(None)
    return f1_score(labels, predictions, average="macro")


def main():
    feature_kind, *solver_names = sys.argv[1:] or ["genes"]
    n_threads = os.cpu_count()
    solvers = SOLVERS | {"scmingle": partial(fit_scmingle, feature_prefix=feature_kind.removesuffix("s"))}
    fit_scikit_learn(sm.datasets.simulate_rna(100).X, 3, n_threads)  # Start the worker processes.
    rows = []
    for name, n_topics in TOPIC_COUNTS[feature_kind].items():
        if name == "simulated":
            adata = sm.datasets.simulate_peaks(1000, n_peaks=140_000, n_batches=1, depth=1100)
        else:
            adata = load_dataset(name)
        train_counts, test_counts = split_counts(adata.X)
        solvers["scmingle"](train_counts, n_topics, n_threads)  # Compile the kernel for this number of topics.
        for solver_name in solver_names or solvers:
            with threadpool_limits(n_threads):
                seconds, theta, beta = solvers[solver_name](train_counts, n_topics, n_threads)
            log_likelihood = compute_log_likelihood(test_counts, theta, beta / beta.sum(axis=0))
            rows.append(
                {
                    "dataset": name,
                    "solver": solver_name,
                    "seconds": seconds,
                    "held_out_log_likelihood": f"{log_likelihood:.4f}",
                    "knn_f1": compute_knn_f1(theta, adata.obs["cell_type"].cat.codes),
                    "single_topic_fraction": (theta.max(axis=1) > 0.95).mean(),
                }
            )
            print(rows[-1], flush=True)
    mean_seconds = report_results(f"topics_solver_{feature_kind}", rows).groupby("solver")["seconds"].agg(gmean)
    print((mean_seconds / mean_seconds["scmingle"]).rename("time relative to scmingle").to_string())


if __name__ == "__main__":
    main()
