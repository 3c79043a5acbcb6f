"""Reproduce table 3 of the LDA paper on simulated data: five topics and five clusters under dropout and outliers."""

from common import report_results
from sklearn.metrics import adjusted_rand_score

import scmingle as sm

N_CELLS = 10_000
SIMULATION_OPTIONS = {"n_genes": 15_000, "de_prob": (0.3, 0.1, 0.2, 0.01, 0.1), "down_prob": (0.1, 0.4, 0.9, 0.6, 0.5)}
# (outlier_prob, dropout_mid)
NOISE_SETTINGS = [(0.01, midpoint) for midpoint in range(-5, 3)] + [
    (percent / 100, -5) for percent in range(10, 80, 10)
]
METRICS = {"ari": adjusted_rand_score, "eca": sm.metrics.eca, "ecp": sm.metrics.ecp}


def evaluate_clustering(outlier_prob, dropout_mid):
    noise_options = {"outlier_prob": outlier_prob, "dropout_mid": dropout_mid}
    adata = sm.datasets.simulate_rna(N_CELLS, **SIMULATION_OPTIONS, **noise_options)
    sm.tl.lda_topics(adata, 5)
    sm.tl.kmedoids(adata, 5)
    return noise_options | {
        name: metric(adata.obs["cell_type"], adata.obs["kmedoids"]) for name, metric in METRICS.items()
    }


if __name__ == "__main__":
    report_results("topics_robustness", [evaluate_clustering(*setting) for setting in NOISE_SETTINGS])
