"""The data sets on which the match model is fitted, and the correspondences between their labels.

Each label pattern maps to a set of canonical types. The correspondences are model-labelled, from the studies' own names
for their types.
"""

import re
from functools import cache
from typing import NamedTuple

UNSCORED = "?"
CD4 = "CD4N CD4M"
CD8 = "CD8N CD8M"
T_CELLS = f"{CD4} {CD8}"
MONOCYTES = "Mono14 Mono16"

MARROW = {
    "HSC": "HSC MPP",
    "CMP.LMPP": "CMP LMPP MPP",
    "GMP.*": "GMP",
    "CLP.1": "CLP LMPP",
    "CLP.2": "CLP",
    "Pre.B": "PreB",
    r"CD14\..*": "Mono14",
    "CD16.Mono": "Mono16",
    "CD4.N.": "CD4N",
    "CD4.M": "CD4M",
    "CD8.N": "CD8N",
    "CD8.[CE]M": "CD8M",
    "Early.Eryth": "MEP Ery",
    "Late.Eryth": "Ery",
    "Early.Baso": "MEP",
    "Unk": UNSCORED,
}
SORTED_BLOOD = {
    "MPP": "MPP HSC",
    "GMP.*": "GMP",
    "[Mm]ono(cyte)?": MONOCYTES,
    "mDC": "cDC",
    "CD4": CD4,
    "CD8": CD8,
    "(Blast|LSC|AML).*": "AML",
    "Fibroblasts": "Fibroblast",
    "HL60.*": "HL60",
    "K562.*": "K562",
    "LCL.*": "LCL",
    "UNK|Erythroblast": UNSCORED,
}
BLOOD = {
    "B Activated|.*[ _]B": "B",
    r"CD14\+? Mono.*": "Mono14",
    r"(FCGR3A\+|CD16) Mono.*": "Mono16",
    "M": MONOCYTES,
    "T": T_CELLS,
    "DC|cDCs": "cDC",
    "pDCs": "pDC",
    r"CD56\+ NK": "NK",
    r"CD34\+": "HSC MPP LMPP CMP GMP MEP CLP",
    "CD8.*[Nn]aive.*": "CD8N",
    "CD8.*|MAIT": "CD8M",
    ".*[Nn]aive.*": "CD4N",
    ".*[Mm]emory.*|Th17|Treg|CD4_TEM": "CD4M",
    "T activated|CD4.*": CD4,
}
BRAIN = {
    "L2/3.*|L23.*": "L23",
    "L4/5": "L45 L5ET",
    "L4|L5.IT.*": "L45",
    "L5.(PT|ET)": "L5ET",
    "L6": "L6IT L6CT",
    "L6.IT": "L6IT",
    "L6.CT": "L6CT",
    "L. NP": "NP",
    "Pv": "Pvalb",
    "Npy": "Sst CGE",
    "Lamp5|Vip": "CGE",
    "ASC|Astro.*|Bergmann": "Astro",
    "OGC|Oligo.*": "Oligo",
    "Polydendrocytes": "OPC",
    "MGC|Macrophages|Microglia": "Macrophage",
    "Endo.*": "Endothelial",
    "Peri|Smc": "Mural",
    "Choroid": "Ependymal",
    "Inhibitory neurons|Candelabrum|Globular|Golgi|Granule|Lugaro|MLI.|Purkinje|UBCs": "CerebellarNeuron",
    "Mis": UNSCORED,
}
ORGANS = {
    "alpha": "Alpha",
    "beta": "Beta",
    "delta": "Delta",
    "epsilon": "Epsilon",
    "ductal|Ngn3 low EP": "Ductal",
    "Ngn3 high EP|Pre-endocrine": "EndocrineProgenitor",
    "activated_stellate|mesenchymal.*": "Fibroblast",
    "quiescent_stellate|Pericytes": "Mural",
    "Smooth.*": "SmoothMuscle",
    "endothelial.*": "Endothelial",
    "macrophage|Myeloid": "Macrophage",
    "schwann|Neuronal": "Schwann",
    "[tT].cell": T_CELLS,
    "B.cell": "B",
    "Lymphoid": f"{T_CELLS} NK",
    ".*Cardiomyocyte": "Cardiomyocyte",
    "skeletal.*": "Satellite",
    "immune_other": UNSCORED,
}
MYELOID_PROGENITORS = {
    "Erythrocyte": "Ery MEP",
    "Monocytes|Neutrophils": "GMP",
    "Megakaryocytes": "Mega MEP",
    "Multipotent.*": "MPP CMP HSC LMPP",
    "Basophils": UNSCORED,
}

# A type that the reference lacks is scored as novel only if it is in none of these groups with a reference type.
RELATED_TYPES = [
    set(group.split())
    for group in (
        "HSC MPP LMPP CMP",
        "LMPP CMP GMP",
        "CMP MEP",
        "MEP Ery Mega K562",
        "Mega Platelet",
        "CLP PreB",
        "PreB B",
        "B Plasma LCL",
        f"{MONOCYTES} cDC Macrophage",
        "cDC pDC",
        f"{T_CELLS} NK",
        "AML HL60 GMP LMPP CMP MPP HSC",
        "AML HL60 Mono14",
        "L23 L45 L6IT L6CT L5ET NP Clau",
        "Pvalb Sst CGE CerebellarNeuron",
        "Oligo OPC Schwann",
        "Astro Ependymal",
        "Fibroblast Mural SmoothMuscle Mesothelial",
        "Alpha Beta Delta gamma Epsilon EndocrineProgenitor",
        "acinar Ductal",
    )
]


class Dataset(NamedTuple):
    """Data sets of one study are held out together."""

    study: str
    label_patterns: dict[str, str]
    assembly: str | None = None
    """Of the peaks, or ``None`` for genes."""


DATASETS = {
    "atac/buenrostro_full": Dataset("Buenrostro", SORTED_BLOOD, "hg19"),
    "atac/buenrostro_bm0828": Dataset("Buenrostro", SORTED_BLOOD, "hg19"),
    "atac/granja_bmmc": Dataset("Granja", MARROW, "hg19"),
    "atac/granja_bmmc_97k": Dataset("Granja", MARROW, "hg19"),
    "atac/leukemia": Dataset("Corces", SORTED_BLOOD, "hg19"),
    "atac/schep_mixture": Dataset("Corces", SORTED_BLOOD, "hg19"),
    "atac/satpathy_t_cells": Dataset("Satpathy", BLOOD, "hg19"),
    "atac/pbmc10k_40cells": Dataset("10x multiome", BLOOD, "hg38"),
    "atac/pbmc10k_windows": Dataset("10x multiome", BLOOD, "hg38"),
    "atac/archr_pbsmall": Dataset("ArchR", BLOOD, "hg19"),
    "atac/cerebellum": Dataset("Cusanovich", BRAIN, "mm9"),
    "atac/snare_cortex": Dataset("Chen", BRAIN, "mm10"),
    "atac/mop_snatac": Dataset("Yao", BRAIN, "mm10"),
    "bulk/heme_atac_18types": Dataset("bulk", SORTED_BLOOD, "hg19"),
    "bulk/heme_rna_16types": Dataset("bulk", SORTED_BLOOD),
    "rna/pbmc3k": Dataset("10x 3k", BLOOD),
    "rna/zheng_pbmc_facs": Dataset("Zheng", BLOOD),
    "rna/kang_full": Dataset("Kang", BLOOD),
    "rna/granja_bmmc_rna": Dataset("Granja", MARROW),
    "rna/paul15": Dataset("Paul", MYELOID_PROGENITORS),
    "rna/mop_cortex": Dataset("Yao", BRAIN),
    "rna/cerebellum_rna": Dataset("Kozareva", BRAIN),
    "atac/snare_cortex#rna": Dataset("Chen", BRAIN),
    "rna/baron_human": Dataset("Baron", ORGANS),
    "rna/baron_mouse": Dataset("Baron", ORGANS),
    "rna/pancreas_endocrinogenesis": Dataset("Bastidas-Ponce", ORGANS),
    "rna/heart_atlas": Dataset("heart", ORGANS),
    "rna/muris_muscle_10x": Dataset("Tabula Muris", ORGANS),
    "rna/muris_muscle_smartseq2": Dataset("Tabula Muris", ORGANS),
    "rna/sc_dropseq": Dataset("Tian", {}),
    "rna/sc_celseq2_5cl_p1": Dataset("Tian", {}),
}


@cache
def get_canonical_types(dataset_name, label):
    """Return the types of the first matching pattern. A label without a pattern is its own canonical type."""
    patterns = DATASETS[dataset_name].label_patterns
    types = next((types for pattern, types in patterns.items() if re.fullmatch(pattern, label)), label)
    return frozenset(types.split())


@cache
def are_related(first_types, second_types):
    return bool(first_types & second_types) or any(
        first_types & group and second_types & group for group in RELATED_TYPES
    )
