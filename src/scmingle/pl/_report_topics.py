"""The contents of a topic fit's report."""

import numpy as np
import pandas as pd
from anndata import AnnData

from .. import get, pl
from .._data.containers import Data
from .._data.results import get_current_column
from .._data.topic_fits import StoredFit, read_stored_fit
from .._io.report import Report, Section
from ._axes import render_png
from ._report_common import N_TOP_FEATURES, collect_settings, collect_warnings, format_count, is_current
from ._topic_genes import get_top_gene_names


def build_topics_report(data: Data, mod: str | None, key: str) -> Report:
    fit = read_stored_fit(data, mod, key)
    topics = pd.DataFrame({"topic": fit.topic_names, "mean_proportion": fit.theta.mean(axis=0, dtype=float)})
    top_features_column = f"top_{fit.record['feature_kind']}"
    topics[top_features_column] = get_top_gene_names(fit, N_TOP_FEATURES)
    counts = {"n_cells": len(fit.has_result), "n_topics": len(fit.topic_names), "n_empty": int((~fit.has_result).sum())}
    verdict = [f"{counts['n_cells']:,} cells are explained by {counts['n_topics']} topics."]
    sections = []

    derived_keys = [name for name in ("kmedoids", "marker_type") if is_current(fit.target, name, key)]
    if "kmedoids" in derived_keys:
        clusters = _build_cluster_table(fit, topics[top_features_column], "marker_type" in derived_keys)
        counts["n_clusters"] = len(clusters)
        verdict.append(f"They form {format_count(len(clusters), 'cluster')}.")
        if "marker_type" in clusters:
            assigned_types = get.marker_tests(fit.target.adata).query("assigned")["cell_type"]
            is_annotated = clusters["marker_type"].isin(assigned_types)
            counts["n_unnamed_clusters"] = int((~is_annotated).sum())
            n_annotated_cells = clusters["n_cells"][is_annotated].sum()
            verdict.append(f"Marker genes annotate {is_annotated.sum()} of these, with {n_annotated_cells:,} cells.")
        note = "The leading topic is the one whose mean proportion in the cluster most exceeds its overall mean."
        sections.append(Section("clusters", "Clusters", note, clusters))

    # By default the heatmap groups the cells by obs["kmedoids"], even if that column is from an earlier fit.
    heatmap_data = fit.target.adata if "kmedoids" in derived_keys else _build_anndata_without_obs(fit)
    heatmap = render_png(pl.function_heatmap(heatmap_data, key=key))
    gene_plot = render_png(pl.function_genes(data, mod=mod, key=key))
    sections += [
        Section("function_heatmap.png", "Topics of the cells", "Each column is a cell.", heatmap),
        Section("function_genes.png", "Genes of the topics", "", gene_plot),
        Section("topics", "Topics", "The top genes are both abundant in a topic and specific to it.", topics),
    ]
    warnings = collect_warnings(fit.target, [key, *derived_keys])
    return Report(
        "Topics and clusters",
        "check" if warnings or counts.get("n_unnamed_clusters") else "good",
        verdict,
        counts,
        sections,
        warnings,
        collect_settings(fit.target, [key, *derived_keys]),
    )


def _build_anndata_without_obs(fit: StoredFit) -> AnnData:
    return AnnData(shape=(len(fit.theta), 0), obsm={f"X_{fit.key}": fit.theta}, uns={fit.key: fit.record})


def _build_cluster_table(fit: StoredFit, top_features: pd.Series, has_marker_types: bool) -> pd.DataFrame:
    """Return each cluster's size, marker type and leading topic, with that topic's entry of ``top_features``."""
    codes, cluster_names = fit.get_groups("kmedoids")
    has_cluster = codes >= 0
    table = pd.DataFrame({"cluster": cluster_names, "n_cells": np.bincount(codes[has_cluster])})
    if has_marker_types:
        marker_types = get_current_column(fit.target, "marker_type")[fit.has_result].astype(object)
        table["marker_type"] = marker_types.groupby(codes).agg(lambda types: types.value_counts(dropna=False).index[0])
    cluster_means = pd.DataFrame(fit.theta[has_cluster]).groupby(codes[has_cluster]).mean()
    leading_topics = (cluster_means - fit.theta.mean(axis=0)).idxmax(axis=1)
    table["leading_topic"] = fit.topic_names[leading_topics]
    table[top_features.name] = top_features[leading_topics].to_numpy()
    return table
