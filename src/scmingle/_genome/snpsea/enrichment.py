"""The Monte Carlo test of peak sets for tissue-specific expression."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import scipy.sparse as sp

from ..._runtime.reporting import track_progress
from ..._runtime.threads import map_in_threads
from ..._stats.enrichment import adjust_p_values
from ..parameters import DEFAULT_GENOME_PARAMETERS, GenomeParameters
from .loci import merge_loci
from .null import LocusNull, MatchedPeakNull
from .scoring import LocusScorer, ScoreMethod

_PEAK_BATCH_SIZE = 2_000_000
_MAX_DRAWS_PER_BATCH = 500
_MAX_REPORTED_GENES = 5
_TIE_TOLERANCE = 1e-9


def compute_tissue_enrichment(
    expression: pd.DataFrame,
    peak_genes: sp.csr_matrix,
    peak_sets: Mapping[str, np.ndarray],
    *,
    accessibility: np.ndarray,
    null_loci: sp.csr_matrix | None,
    method: ScoreMethod,
    max_draws: int,
    rng: np.random.Generator,
    n_jobs: int | None,
    parameters: GenomeParameters = DEFAULT_GENOME_PARAMETERS,
) -> dict[str, pd.DataFrame]:
    """Return, for each set of rows of ``peak_genes``, a table with one row per tissue, by increasing p-value.

    ``expression`` is (n_genes, n_tissues), and ``peak_genes`` (n_peaks, n_genes). Null sets are sampled from
    ``null_loci`` or, if that is ``None``, from the peaks, stratified by their ``accessibility``.
    """
    scorer = LocusScorer(expression.to_numpy(np.float64), method)
    seed = int(rng.integers(1 << 63))
    tables = {}
    for label, peak_rows in track_progress(peak_sets.items(), "Null sets"):
        # Seeding by label makes each set's result independent of the other sets.
        set_rng = np.random.default_rng([seed, *label.encode()])
        loci, _ = merge_loci(peak_genes, peak_rows[None])
        null_model = (
            MatchedPeakNull(scorer, peak_genes, accessibility, peak_rows, set_rng, parameters)
            if null_loci is None
            else LocusNull(scorer, loci, null_loci, parameters)
        )
        scores = scorer.score_loci(loci).sum(axis=0)
        table = pd.DataFrame({"tissue": expression.columns, "score": scores, "n_loci": loci.shape[0]})
        table = table.join(_run_monte_carlo_test(null_model, len(peak_rows), max_draws, set_rng, n_jobs, parameters))
        table["genes"] = _format_top_genes(loci, scorer.specificity, expression.index)
        tables[label] = table.sort_values(["p_value", "z_score"], ascending=[True, False])
    return tables


def _run_monte_carlo_test(
    null_model: MatchedPeakNull | LocusNull,
    n_peaks: int,
    max_draws: int,
    rng: np.random.Generator,
    n_jobs: int | None,
    parameters: GenomeParameters,
) -> pd.DataFrame:
    """Sample null sets until every tissue has enough exceedances for a precise p-value, or up to ``max_draws``."""
    batch_size = int(np.clip(_PEAK_BATCH_SIZE // n_peaks, 1, _MAX_DRAWS_PER_BATCH))
    seed = int(rng.integers(1 << 63))

    def sample_differences(batch_start: int) -> np.ndarray:
        batch_rng = np.random.default_rng([seed, batch_start])
        return null_model.sample_statistics(batch_rng, min(batch_size, max_draws - batch_start)) - null_model.observed

    n_tissues = len(null_model.observed)
    n_draws = 0
    n_exceedances = np.zeros(n_tissues)
    sums = np.zeros(n_tissues)
    sums_of_squares = np.zeros(n_tissues)
    for differences in map_in_threads(sample_differences, range(0, max_draws, batch_size), n_jobs):
        # The same loci, summed in another order, differ by rounding error.
        differences[np.abs(differences) < _TIE_TOLERANCE] = 0
        n_draws += len(differences)
        n_exceedances += (differences >= 0).sum(axis=0)
        sums += differences.sum(axis=0)
        sums_of_squares += (differences**2).sum(axis=0)
        if n_draws >= parameters.min_null_draws and n_exceedances.min() >= parameters.min_null_exceedances:
            break

    p_values = (n_exceedances + 1) / (n_draws + 1)
    means = sums / n_draws
    standard_deviations = np.sqrt(np.maximum(sums_of_squares / n_draws - means**2, 0))
    z_scores = -means / np.where(standard_deviations > 0, standard_deviations, np.nan)
    return pd.DataFrame(
        {"z_score": z_scores, "p_value": p_values, "q_value": adjust_p_values(p_values), "n_draws": n_draws}
    )


def _format_top_genes(loci: sp.csr_matrix, specificity: np.ndarray, gene_names: pd.Index) -> list[str]:
    """Return, for each tissue, the most specific genes of ``loci`` as a comma-separated string."""
    locus_genes = np.sort(loci.indices)
    top_genes = locus_genes[np.argsort(-specificity[locus_genes], axis=0, kind="stable")[:_MAX_REPORTED_GENES]]
    return [", ".join(gene_names[tissue_genes]) for tissue_genes in top_genes.T]
