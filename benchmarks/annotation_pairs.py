"""Reference/query pairs from different studies or samples, with the predictions that are scored as correct.

Each entry of ``accepted_predictions`` maps a regular expression for query labels to one for predictions. The mappings
are model-labelled, from the studies' names for their types. Other cells remain in the query, but are not scored.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from annotation_tasks import annotate_copy, downsample_nonzeros, get_labels, perturb_peaks
from common import DATA_DIRECTORY, load_dataset

import scmingle as sm

T_CELL_PATTERN = r"CD[48]\..*"
CORTICAL_LAYER_MAPPING = {"L2/3": "L2/3 IT", "L4/5": "L5 .*", "L6": "L6 .*"}


class DatasetPair(NamedTuple):
    """A reference, a query, the correct predictions, and any options that ``tl.annotate`` requires for them."""

    reference: AnnData
    query: AnnData
    accepted_predictions: dict[str, str]
    options: dict | None = None

    def evaluate_annotation(self, annotate=annotate_copy, **options):
        """Annotate the query, and return each metric macro-averaged over the entries of ``accepted_predictions``."""
        obs = annotate(self.query, self.reference, **self.options or {}, **options)
        rows = []
        for label_pattern, prediction_pattern in self.accepted_predictions.items():
            is_scored = obs["cell_type"].astype(str).str.fullmatch(label_pattern) & obs["mingle_confidence"].notna()
            predictions = obs.loc[is_scored, "mingle"].astype(str)
            confidence = obs.loc[is_scored, "mingle_confidence"]
            is_correct = predictions.str.fullmatch(prediction_pattern)
            is_known_type = predictions != "Novel"
            rows.append(
                {
                    "accuracy": is_correct.mean(),
                    "high-confidence error rate": (is_known_type & ~is_correct & (confidence >= 0.9)).mean(),
                    "false novel rate": np.nan if "Novel" in prediction_pattern else 1 - is_known_type.mean(),
                    "confidence": confidence.mean(),
                    "overconfidence": ((confidence - is_correct) * is_known_type).mean(),
                }
            )
        return pd.DataFrame(rows).mean()

    def compute_accuracy(self, predictions):
        """Return the macro-averaged accuracy of ``predictions``, which may come from another program."""
        labels = pd.Series(get_labels(self.query))
        predictions = pd.Series(np.asarray(predictions, str))
        accuracies = [
            predictions[labels.str.fullmatch(label_pattern)].str.fullmatch(prediction_pattern).mean()
            for label_pattern, prediction_pattern in self.accepted_predictions.items()
        ]
        return np.mean(accuracies)


def load_subset(name, *, mod="atac", label_key="cell_type", batch=None, include=".*", exclude="", chain_file=None):
    """Load the cells whose label matches ``include`` but not ``exclude``, and whose batch matches ``batch``.

    The labels in ``obs[label_key]`` become ``obs["cell_type"]``. With ``chain_file``, the peaks are lifted over.
    """
    adata = load_dataset(name, mod)
    adata.obs["cell_type"] = adata.obs[label_key]
    labels = pd.Series(get_labels(adata))
    row_mask = (labels.str.fullmatch(include) & ~labels.str.fullmatch(exclude)).to_numpy()
    if batch is not None:
        row_mask = row_mask & adata.obs["batch"].str.fullmatch(batch).to_numpy(bool)
    adata = adata[row_mask].copy()
    return adata if chain_file is None else sm.pp.liftover(adata, DATA_DIRECTORY / "genome" / "liftover" / chain_file)


def make_identity_mapping(*patterns):
    return {pattern: pattern for pattern in patterns}


@cache
def load_development_pairs():
    """Return the pairs on which the defaults were tuned."""
    progenitors = load_dataset("atac/buenrostro_bm0828")
    marrow = load_dataset("atac/granja_bmmc")
    leukemia = load_dataset("atac/leukemia")
    cortex = load_dataset("atac/snare_cortex")
    cerebellum = load_subset("atac/cerebellum", chain_file="ensembl_NCBIM37_to_GRCm38.chain.gz")
    blood = load_subset("atac/pbmc10k_40cells", chain_file="hg38ToHg19.over.chain.gz")
    query_donor = load_subset("atac/granja_bmmc", batch="BMMC_D5T1")
    glia_mapping = {"Astro": "Astrocytes", "Oligo": "Oligodendrocytes", "MGC": "Microglia"}
    progenitor_to_marrow = {
        "HSC": "HSC",
        "MPP": "HSC|CMP.LMPP",
        "LMPP": "CMP.LMPP|CLP.1",
        "GMP": "GMP|CMP.LMPP",
        "CLP": "CLP.[12]",
    }
    marrow_to_progenitor = {"HSC": "HSC|MPP", "CMP.LMPP": "CMP|LMPP|MPP", "GMP": "GMP", "CLP.2": "CLP"}
    novel_t_and_nk = {T_CELL_PATTERN: "Novel", "NK": "Novel"}
    return {
        "progenitors from marrow": DatasetPair(marrow, progenitors, progenitor_to_marrow | {"MEP": "Novel"}),
        "marrow from progenitors": DatasetPair(
            progenitors, marrow, marrow_to_progenitor | novel_t_and_nk | {"B": "Novel"}
        ),
        "progenitors from leukemia": DatasetPair(
            leukemia, progenitors, {"LMPP": "LMPP", "CLP": "Novel", "MEP": "Novel"}
        ),
        "leukemia from progenitors": DatasetPair(progenitors, leukemia, {"LMPP": "LMPP", "Mono": "Novel"}),
        "cortex from cerebellum": DatasetPair(
            cerebellum, cortex, glia_mapping | {"L[2-6].*": "Inhibitory neurons|Novel"}
        ),
        "cerebellum from cortex": DatasetPair(cortex, cerebellum, {value: key for key, value in glia_mapping.items()}),
        "40 blood cells from marrow": DatasetPair(
            marrow, blood, {"CD4_TEM|Treg": "CD4.*", "Memory_B": "B", "cDC": "CD14.*|GMP|Novel"}
        ),
        "marrow from 40 blood cells": DatasetPair(
            blood, marrow, {"CD4.M": "CD4_TEM|Treg", "B": "Memory_B", "HSC|CMP.LMPP": "Novel", "CLP.2": "Novel"}
        ),
        "marrow from another donor's progenitors": DatasetPair(
            load_subset("atac/granja_bmmc", batch="BMMC_D6T1", include="HSC|CMP.LMPP|GMP|CLP..|Pre.B"),
            query_donor,
            make_identity_mapping("HSC|CMP.LMPP", "GMP", "Pre.B") | novel_t_and_nk,
        ),
        "marrow from another donor, without myeloid cells": DatasetPair(
            load_subset("atac/granja_bmmc", batch="BMMC_D6T1", exclude="CD14.*|GMP"),
            query_donor,
            make_identity_mapping("B", T_CELL_PATTERN, "NK") | {"CD14.*": "Novel"},
        ),
    }


@cache
def load_held_out_pairs():
    """Return pairs that were not used to tune the defaults."""
    rng = np.random.default_rng(0)
    marrow = load_dataset("atac/granja_bmmc")
    reference_donor = load_subset("atac/granja_bmmc", batch="BMMC_D5T1")
    query_donor = load_subset("atac/granja_bmmc", batch="BMMC_D6T1")
    blood = load_dataset("rna/pbmc3k")
    lineages = make_identity_mapping("B", T_CELL_PATTERN, "NK", "CD14.*", "Pre.B|CLP.2")
    stimulated = load_subset("rna/kang_full", batch="STIM")
    cortex_rna = load_dataset("atac/snare_cortex", "rna")
    cell_lines = make_identity_mapping("H1975", "H2228", "HCC827")
    return {
        "127 blood cells from 40": DatasetPair(
            load_subset("atac/pbmc10k_40cells", chain_file="hg38ToHg19.over.chain.gz"),
            load_dataset("atac/archr_pbsmall"),
            {"B": "Memory_B", "T": "CD4_TEM|Treg", "M": "cDC|Novel"},
        ),
        "leukemia from marrow": DatasetPair(
            marrow, load_dataset("atac/leukemia"), {"Mono": "CD14.*", "LMPP": "CMP.LMPP|CLP.1|HSC"}
        ),
        "marrow from leukemia": DatasetPair(
            load_dataset("atac/leukemia"),
            marrow,
            {"CD14.*": "Mono", T_CELL_PATTERN: "Novel", "B": "Novel", "NK": "Novel"},
        ),
        "marrow on shifted peaks at half depth": DatasetPair(
            reference_donor, downsample_nonzeros(perturb_peaks(query_donor, rng), rng, 0.5), lineages
        ),
        "marrow on shifted peaks, without T and NK cells": DatasetPair(
            load_subset("atac/granja_bmmc", batch="BMMC_D5T1", exclude=f"{T_CELL_PATTERN}|NK"),
            downsample_nonzeros(perturb_peaks(query_donor, rng), rng, 0.5),
            lineages | {T_CELL_PATTERN: "Novel", "NK": "Novel"},
        ),
        "RNA: stimulated blood from resting blood": DatasetPair(
            blood, stimulated, {"B.*": "B", "CD4 .*": ".* T", "NK": "NK", "CD14 Mono": ".*Mono", "CD16 Mono": ".*Mono"}
        ),
        "RNA: sorted blood from stimulated blood": DatasetPair(
            stimulated,
            load_subset("rna/zheng_pbmc_facs", label_key="cell_type_coarse"),
            {"B cell": "B.*", "T cell": ".* T|T activated", "NK cell": "NK", "CD14.": ".*Mono", "CD34.": "Novel"},
        ),
        "RNA: cortex from motor cortex": DatasetPair(
            load_subset("rna/mop_cortex", label_key="cell_type_coarse"),
            cortex_rna,
            CORTICAL_LAYER_MAPPING | make_identity_mapping("Astro", "Oligo"),
        ),
        "RNA: five cell lines from three": DatasetPair(
            load_dataset("rna/sc_dropseq"),
            load_dataset("rna/sc_celseq2_5cl_p1"),
            cell_lines | {"A549": "Novel", "H838": "Novel"},
        ),
    }


def load_bulk_pairs():
    """Return ATAC queries with references of sorted bulk blood samples."""
    peaks = load_dataset("bulk/heme_atac_18types")
    marrow = load_dataset("atac/granja_bmmc_97k")
    mature = {"B": "B", T_CELL_PATTERN: "CD4|CD8", "NK": "NK", "CD14.*": "Mono", "pDC": "pDC"}
    marrow_mapping = mature | {"HSC": "HSC|MPP", "GMP": "GMP.*", "CLP.2": "CLP"}
    progenitor_mapping = {"HSC|MPP": "HSC|MPP", "GMP": "GMP.*"} | make_identity_mapping("LMPP", "CLP", "MEP")
    return {
        "marrow from bulk ATAC": DatasetPair(peaks, marrow, marrow_mapping),
        "progenitors from bulk ATAC": DatasetPair(peaks, load_dataset("atac/buenrostro_full"), progenitor_mapping),
        "cell lines from bulk ATAC": DatasetPair(
            peaks, load_dataset("atac/schep_mixture"), {"Monocyte": "Mono", "ESCs": "Novel", "Fibroblasts": "Novel"}
        ),
        "marrow from bulk RNA": make_rna_pair(load_dataset("bulk/heme_rna_16types"), marrow, "hg19", marrow_mapping),
    }


def make_rna_pair(reference, query, assembly, accepted_predictions):
    """Pair an RNA reference with an ATAC query, using the transcription start sites of ``assembly``."""
    tss_path = DATA_DIRECTORY / "genome" / "genes" / f"GREATv4.genes.{assembly}.tsv.gz"
    return DatasetPair(reference, query, accepted_predictions, {"genes": tss_path})


@cache
def load_rna_development_pairs():
    """Return the RNA references and ATAC queries on which the defaults were tuned, scored by lineage."""
    blood = load_dataset("rna/pbmc3k")
    marrow = load_dataset("atac/granja_bmmc")
    cortex = load_dataset("atac/snare_cortex")
    sorted_blood = load_subset("rna/zheng_pbmc_facs", label_key="cell_type_coarse")
    inhibitory_pattern = "Pvalb|Sst|CGE"
    glia_mapping = make_identity_mapping("Astro", "Oligo")
    return {
        "marrow from blood": make_rna_pair(
            blood,
            marrow,
            "hg19",
            make_identity_mapping("B", "NK") | {"CD4.*": ".* T", "CD8.*": ".* T", "CD14.*": ".*Mono"},
        ),
        "marrow from sorted blood": make_rna_pair(
            sorted_blood,
            marrow,
            "hg19",
            {"B": "B cell", T_CELL_PATTERN: "T cell", "NK": "NK cell", "CD14.*": "CD14.", "HSC|CMP.LMPP": "CD34."},
        ),
        "blood on 683 peaks from blood": make_rna_pair(
            blood,
            load_subset("atac/pbmc10k_windows", label_key="cell_type_coarse"),
            "hg38",
            make_identity_mapping("B", "NK") | {"T": ".* T", "Monocyte": ".*Mono", "cDC": "DC"},
        ),
        "40 blood cells from cultured blood": make_rna_pair(
            load_subset("rna/kang_full", batch="CTRL"),
            load_dataset("atac/pbmc10k_40cells"),
            "hg38",
            {"CD4_TEM|Treg": "CD4 .*|T activated", "Memory_B": "B.*", "cDC": "DC"},
        ),
        "127 blood cells from blood": make_rna_pair(
            blood, load_dataset("atac/archr_pbsmall"), "hg19", {"B": "B", "T": ".* T", "M": ".*Mono"}
        ),
        "cortex from other cells' RNA": make_rna_pair(
            load_subset("atac/snare_cortex", mod="rna", batch="09[A-F]"),
            load_subset("atac/snare_cortex", batch="09[^A-F]"),
            "mm10",
            make_identity_mapping("L2/3", "L4/5", "L6")
            | glia_mapping
            | {inhibitory_pattern: f"{inhibitory_pattern}|Npy"},
        ),
        "cortex from motor cortex": make_rna_pair(
            load_subset("rna/mop_cortex", label_key="cell_type_coarse"),
            cortex,
            "mm10",
            CORTICAL_LAYER_MAPPING | glia_mapping | {inhibitory_pattern: "Pvalb|Sst|Lamp5|Vip"},
        ),
        "cerebellum from cerebellum": make_rna_pair(
            load_dataset("rna/cerebellum_rna"),
            load_dataset("atac/cerebellum"),
            "mm9",
            {
                "Astrocytes": "Astrocytes|Bergmann",
                "Oligodendrocytes": "Oligodendrocytes|Polydendrocytes",
                "Microglia": "Microglia|Macrophages",
                "Inhibitory neurons": "Candelabrum|Globular|Golgi|Granule|Lugaro|MLI.|Purkinje|UBCs",
            },
        ),
    }


def load_rna_novel_type_pairs():
    """Return the RNA development pairs with types removed from the reference, scored on those types only."""
    cases = [
        ("marrow from blood", "", "HSC|CMP.LMPP"),
        ("marrow from blood", "B", "B"),
        ("marrow from blood", ".*Mono|DC", "CD14.*"),
        ("marrow from sorted blood", "CD34.", "HSC|CMP.LMPP"),
        ("marrow from sorted blood", "NK cell", "NK"),
        ("cortex from other cells' RNA", "Astro", "Astro"),
        ("cortex from other cells' RNA", "Pvalb|Sst|CGE|Npy", "Pvalb|Sst|CGE"),
        ("cortex from motor cortex", "L6 .*", "L6"),
        ("cerebellum from cerebellum", "Oligod.*|Polyd.*", "Oligodendrocytes"),
    ]
    pairs = {}
    for name, reference_pattern, query_pattern in cases:
        pair = load_rna_development_pairs()[name]
        is_removed = pd.Series(get_labels(pair.reference)).str.fullmatch(reference_pattern).to_numpy()
        pairs[f"{name}: {query_pattern}"] = pair._replace(
            reference=pair.reference[~is_removed], accepted_predictions={query_pattern: "Novel"}
        )
    return pairs


def load_rna_subtype_pairs():
    """Return some of the RNA development pairs, scored on closely related types."""
    pairs = load_rna_development_pairs()
    marrow = pairs["marrow from blood"]
    cortex = pairs["cortex from other cells' RNA"]
    blood = pairs["blood on 683 peaks from blood"]._replace(query=load_dataset("atac/pbmc10k_windows"))
    return {
        "CD4 against cytotoxic CD8": marrow._replace(accepted_predictions={"CD4.*": ".* CD4 T", "CD8..M": "CD8 T"}),
        "naive against memory CD4": marrow._replace(
            accepted_predictions={"CD4.N.": "Naive CD4 T", "CD4.M": "Memory CD4 T"}
        ),
        "CD4 against cytotoxic CD8, 683 peaks": blood._replace(
            accepted_predictions={"CD4.*": ".* CD4 T", "CD8 act.*": "CD8 T"}
        ),
        "layers, from other cells' RNA": cortex._replace(
            accepted_predictions=make_identity_mapping("L2/3", "L4/5", "L6")
        ),
        "layers, from motor cortex": pairs["cortex from motor cortex"]._replace(
            accepted_predictions=CORTICAL_LAYER_MAPPING
        ),
        "interneuron subtypes": cortex._replace(
            accepted_predictions=make_identity_mapping("Pvalb", "Sst", "CGE", "Npy")
        ),
    }


def load_rna_held_out_pairs():
    """Return pairs with RNA references that were not used to tune the defaults."""
    marrow = load_dataset("atac/granja_bmmc")
    sorted_blood = load_subset("rna/zheng_pbmc_facs", label_key="cell_type_coarse")
    return {
        "marrow from stimulated blood": make_rna_pair(
            load_subset("rna/kang_full", batch="STIM"),
            marrow,
            "hg19",
            {"B": "B.*", T_CELL_PATTERN: ".* T|T activated", "NK": "NK", "CD14.*": ".*Mono", "HSC|CMP.LMPP": "Novel"},
        ),
        "leukemia from sorted blood": make_rna_pair(
            sorted_blood, load_dataset("atac/leukemia"), "hg19", {"LMPP": "CD34.", "Mono": "CD14."}
        ),
        "40 blood cells from blood": make_rna_pair(
            load_dataset("rna/pbmc3k"),
            load_dataset("atac/pbmc10k_40cells"),
            "hg38",
            {"CD4_TEM|Treg": ".* T", "Memory_B": "B", "cDC": "DC"},
        ),
        "cortex from cerebellum": make_rna_pair(
            load_dataset("rna/cerebellum_rna"),
            load_dataset("atac/snare_cortex"),
            "mm10",
            {
                "Astro": "Astrocytes|Bergmann",
                "Oligo": "Oligodendrocytes",
                "OPC": "Polydendrocytes",
                "MGC": "M.*(ia|es)",
            },
        ),
        "human progenitors from mouse": make_rna_pair(
            load_dataset("rna/paul15"),
            load_dataset("atac/buenrostro_bm0828"),
            "hg19",
            {"MEP": ".*(Ery|MEP|Mk).*", "GMP": ".*(GMP|Mo|Neu).*"},
        ),
        "human marrow from mouse islets": make_rna_pair(
            load_dataset("rna/baron_mouse"),
            marrow,
            "hg19",
            {"B": "B_cell", T_CELL_PATTERN: "T_cell", "CD14.*": "macrophage|immune_other"},
        ),
    }


def evaluate_pairs(pairs, seeds=range(3), annotate=annotate_copy):
    """Return a table of metrics with one row per pair, averaged over ``seeds``."""
    mean_metrics = {
        name: sum(pair.evaluate_annotation(annotate, rng=seed) for seed in seeds) / len(seeds)
        for name, pair in pairs.items()
    }
    return pd.DataFrame(mean_metrics).T


def average_over_pairs(metrics):
    """Average absolute values, so that overconfidence on one pair does not cancel underconfidence on another."""
    return metrics.abs().mean()
