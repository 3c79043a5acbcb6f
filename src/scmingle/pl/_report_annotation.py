"""The contents of an annotation's report."""

from typing import Literal

import pandas as pd

from .. import get, pl
from .._data.containers import Data, Target, find_result, load_dataframe
from .._io.report import Report, Section
from .._io.text import FilePath
from .._runtime.reporting import format_values
from ._axes import render_png
from ._report_common import N_TOP_FEATURES, collect_settings, collect_warnings, format_count, is_current

_MIN_CONFIDENCE = 0.5
_MAX_UNCONFIDENT_FRACTION = 0.1


def build_annotation_report(data: Data, mod: str | None, key: str, genes: FilePath | None) -> Report:
    target = find_result(data, mod, key, "tl.annotate")
    obs = load_dataframe(target.adata.obs)
    cell_groups = obs[f"{key}_group"]
    confidence = obs[f"{key}_confidence"]
    groups = _build_group_table(get.agreement(data, mod=mod, key=key), cell_groups, confidence)

    is_novel_group = ~groups["cell_type"].isin(target.adata.uns[key]["classes"])
    uncertain_groups = groups[~is_novel_group & (groups["verdict"] != "matches")]
    uncertain_types = uncertain_groups.sort_values("n_cells", ascending=False)["cell_type"]
    is_uncertain = cell_groups.isin(uncertain_types) | (confidence < _MIN_CONFIDENCE)
    has_known_type = cell_groups.isin(groups["cell_type"][~is_novel_group])
    counts = {
        "n_cells": len(obs),
        "n_confident": int((has_known_type & ~is_uncertain).sum()),
        "n_uncertain": int((has_known_type & is_uncertain).sum()),
        "n_novel": int(groups["n_cells"][is_novel_group].sum()),
        "n_empty": int(cell_groups.isna().sum()),
    }

    sections = [
        Section(
            "groups",
            "Predicted types",
            "Confidence is the probability that a cell's top-ranked type is correct. Agreement compares a group's "
            "pseudobulk profile with the nearest reference type: it is about 1 within a study, and 0.5 to 0.95 across "
            "studies.",
            groups.sort_values("n_cells", ascending=False, kind="stable"),
        ),
        Section("agreement.png", "Agreement with the reference", "", render_png(pl.agreement(data, mod=mod, key=key))),
        Section(
            "confidence.png",
            "Confidence",
            "Boxes show the interquartile range.",
            render_png(pl.confidence(data, mod=mod, key=key)),
        ),
        Section(
            "novelty.png",
            "Novelty",
            "Cells above the threshold (dashed line) are novel.",
            render_png(pl.novelty(data, mod=mod, key=key)),
        ),
        *_build_peak_sections(target, key, genes, groups["cell_type"]),
    ]
    peak_keys = [f"{key}_peaks"] if is_current(target, f"{key}_peaks", key) else []
    result_keys = [key, *peak_keys, "liftover"]
    return Report(
        "Cell type annotation",
        _determine_status(counts),
        _format_verdict(counts, int(is_novel_group.sum()), uncertain_types),
        counts,
        sections,
        collect_warnings(target, result_keys),
        collect_settings(target, result_keys),
    )


def _build_group_table(agreement: pd.DataFrame, cell_groups: pd.Series, confidence: pd.Series) -> pd.DataFrame:
    """Return the non-empty groups of the ``agreement`` table, with their current sizes and median confidence."""
    groups = agreement.astype({"cell_type": object})
    confidence_by_group = confidence.groupby(cell_groups.astype(object))
    # The cells may have been filtered since the table was stored.
    groups["n_cells"] = groups["cell_type"].map(confidence_by_group.size()).fillna(0).astype(int)
    groups.insert(2, "median_confidence", groups["cell_type"].map(confidence_by_group.median()))
    return groups[groups["n_cells"] > 0].drop(columns="runner_up_agreement")


def _determine_status(counts: dict[str, int]) -> Literal["good", "check", "poor"]:
    if counts["n_confident"] < counts["n_cells"] / 2:
        return "poor"
    n_unconfident = counts["n_cells"] - counts["n_confident"]
    return "check" if counts["n_novel"] or n_unconfident > _MAX_UNCONFIDENT_FRACTION * counts["n_cells"] else "good"


def _format_verdict(counts: dict[str, int], n_novel_groups: int, uncertain_types: pd.Series) -> list[str]:
    n_cells = counts["n_cells"]
    n_confident = counts["n_confident"]
    sentences = [f"{n_confident:,} of {n_cells:,} cells ({n_confident / n_cells:.0%}) have a confident prediction."]
    if n_novel := counts["n_novel"]:
        sentences.append(
            f"{format_count(n_novel, 'cell')} in {format_count(n_novel_groups, 'novel group')}: "
            "no reference type matches."
        )
    if n_uncertain := counts["n_uncertain"]:
        sentences.append(f"{format_count(n_uncertain, 'cell')} with an uncertain type: check against marker genes.")
    if len(uncertain_types):
        sentences.append(f"Groups with an uncertain match to the reference: {format_values(uncertain_types, 5)}.")
    if n_empty := counts["n_empty"]:
        sentences.append(f"{format_count(n_empty, 'cell')} with no counts, and therefore no prediction.")
    return sentences


def _build_peak_sections(target: Target, key: str, genes: FilePath | None, predicted_types: pd.Series) -> list[Section]:
    title = "Specific peaks"
    if not is_current(target, f"{key}_peaks", key):
        note = "Not computed for these predictions. Run tl.specific_peaks, or pass --specific-peaks."
        return [Section("top_peaks", title, note, None)]
    table = get.specific_peaks(target.data, genes=genes, mod=target.mod, key=key)
    table = table.astype({"cell_type": object, "peak": object})
    table = table[table["cell_type"].isin(predicted_types)]
    if table.empty:
        return [Section("top_peaks", title, "No peak is significantly specific to any predicted type.", None)]

    top_peaks = table[table["rank"] <= N_TOP_FEATURES].groupby("cell_type", sort=False)
    columns = {"n_peaks": table.groupby("cell_type", sort=False).size(), "top_peaks": top_peaks["peak"].agg(list)}
    if genes is not None:
        columns["nearest_genes"] = top_peaks["gene"].agg(lambda names: names.fillna("none").tolist())
    heatmap = render_png(pl.specific_peaks(target.data, mod=target.mod, key=key))
    note = "Only peaks with sufficient statistical evidence are listed, so a small or indistinct group may have none."
    return [
        Section("specific_peaks.png", "Accessibility of specific peaks", "", heatmap),
        Section("top_peaks", title, note, pd.DataFrame(columns).reset_index()),
    ]
