"""Matching of gene and feature names."""

import re
from collections.abc import Mapping
from itertools import chain

import numpy as np
import pandas as pd
import scipy.sparse as sp

from .._runtime.reporting import format_values, logger
from .parameters import DEFAULT_GENOME_PARAMETERS, GenomeParameters

_VERSIONED_ENSEMBL_ID_PATTERN = re.compile(r"^(ENS[A-Z]*G\d+)\.\d+.*")


def match_names(names: pd.Index, target_names: pd.Index) -> np.ndarray:
    """Return each name's first index in ``target_names``, or -1.

    Names without an exact match are compared without their Ensembl version and, if unambiguous, case-insensitively.

    >>> match_names(pd.Index(["Cd4", "ENSG00000138381.7", "XIST"]), pd.Index(["ENSG00000138381", "CD4"])).tolist()
    [1, 0, -1]
    """
    indices = find_first_indices(names, target_names)
    unmatched_rows = np.flatnonzero(indices < 0)
    unmatched_targets = np.setdiff1d(np.flatnonzero(~target_names.duplicated()), indices)
    if len(unmatched_rows) and len(unmatched_targets):
        keys = _normalize_names(names[unmatched_rows])
        target_keys = _normalize_names(target_names[unmatched_targets])
        is_unambiguous = _is_unambiguous(keys)
        is_unambiguous_target = _is_unambiguous(target_keys)
        key_indices = find_first_indices(keys[is_unambiguous], target_keys[is_unambiguous_target])
        is_matched = key_indices >= 0
        matched_rows = unmatched_rows[is_unambiguous][is_matched]
        indices[matched_rows] = unmatched_targets[is_unambiguous_target][key_indices[is_matched]]
    return indices


def find_first_indices(names: pd.Index, target_names: pd.Index) -> np.ndarray:
    """Return the index of each name's first exact match in ``target_names``, or -1."""
    first_indices = np.flatnonzero(~target_names.duplicated())
    return np.append(first_indices, -1)[target_names[first_indices].get_indexer(names)]


def _normalize_names(names: pd.Index) -> pd.Index:
    return pd.Index([_VERSIONED_ENSEMBL_ID_PATTERN.sub(r"\1", str(name).upper()) for name in names], dtype=object)


def _is_unambiguous(keys: pd.Index) -> np.ndarray:
    # Two versions of an Ensembl ID are one gene, whereas symbols that differ only in case may be distinct genes.
    return ~keys.duplicated(keep=False) | keys.str.match(r"ENS[A-Z]*G\d")


def make_no_match_error(names: pd.Index, target_names: pd.Index, n_matched: int, target_description: str) -> ValueError:
    """Build the error for two sets of feature names with too few matches."""
    examples = format_values(names[len(names) // 2 :][:3])
    target_examples = format_values(target_names[len(target_names) // 2 :][:3])
    return ValueError(
        f"Only {n_matched} features match {target_description}. The former have names such as {examples}, and the "
        f"latter such as {target_examples}. If the two use different identifiers, such as Ensembl IDs and symbols, "
        "set feature_key to the var column that holds the matching identifiers."
    )


def match_genes(
    genes: pd.DataFrame,
    name_variants: list[pd.Index],
    source_description: str,
    parameters: GenomeParameters = DEFAULT_GENOME_PARAMETERS,
) -> np.ndarray:
    """Return the index of each row of the annotation ``genes`` in a gene list, or -1.

    ``name_variants`` are alternative names for that list's entries, such as IDs and symbols. The combination of
    variant and annotation column, ``symbol`` or ``id``, with the most matches is used.
    """
    candidates = []
    for column in ("symbol", "id"):
        codes, unique_names = pd.factorize(genes[column])
        candidates += [match_names(pd.Index(unique_names), names)[codes] for names in name_variants]
    indices = max(candidates, key=lambda candidate: (candidate >= 0).sum())
    n_matched = len(np.unique(indices[indices >= 0]))
    n_listed = len(name_variants[0])
    if n_matched <= parameters.min_matched_gene_fraction * min(len(genes), n_listed):
        raise ValueError(
            f"Only {n_matched} genes of {source_description} are in the gene annotation. The first are named "
            f"{format_values(name_variants[0], 3)}, and those of the annotation {format_values(genes['symbol'][:3])}."
        )
    logger.info("%d of the %d genes of %s are in the gene annotation.", n_matched, n_listed, source_description)
    return indices


def factorize_gene_sets(gene_sets: Mapping[str, list[str]]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the set index and the gene code of each (set, gene) pair, and the gene name of each code."""
    set_indices = np.repeat(np.arange(len(gene_sets)), [len(members) for members in gene_sets.values()])
    gene_codes, gene_names = pd.factorize(np.array(list(chain.from_iterable(gene_sets.values())), dtype=object))
    return set_indices, gene_codes, gene_names


def build_membership_matrix(gene_sets: Mapping[str, list[str]], genes: pd.Index) -> sp.csr_matrix:
    """Return a boolean (n_sets, n_genes) matrix that indicates which of ``genes`` each set contains."""
    set_indices, gene_codes, gene_names = factorize_gene_sets(gene_sets)
    member_names = pd.Index(gene_names, dtype=object)
    columns = match_names(member_names, genes)[gene_codes]
    is_matched = columns >= 0
    if not is_matched.any():
        raise make_no_match_error(genes, member_names, 0, "the gene sets")
    coordinates = (set_indices[is_matched], columns[is_matched])
    return sp.csr_matrix((np.ones(is_matched.sum(), bool), coordinates), (len(gene_sets), len(genes)))
