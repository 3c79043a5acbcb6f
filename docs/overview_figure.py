"""Draw the README's figure from the real example data."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import scmingle as sm

figure, (annotation_ax, topics_ax) = plt.subplots(1, 2, figsize=(13, 4.2), layout="constrained", width_ratios=[1, 1.7])

atac = sm.datasets.buenrostro_hematopoiesis()
is_query = np.arange(atac.n_obs) % 3 == 0
query = atac[is_query].copy()
reference = atac[~is_query & (atac.obs["cell_type"] != "CLP")]
sm.tl.annotate(query, reference, "cell_type")
sm.pl.joint_embedding(query, ax=annotation_ax).set_title("scATAC-seq: a reference without CLP")

rna = sm.datasets.pbmc_facs()
sm.tl.lda_topics(rna)
sm.tl.kmedoids(rna)
sm.pl.function_heatmap(rna, ax=topics_ax).set_title("scRNA-seq: the topics of PBMCs")

figure.savefig(Path(__file__).with_name("overview.png"), dpi=90)
