"""Score annotation with a match model that was fitted without the query's study. Run ``fit_match_model.py`` first."""

from contextlib import nullcontext
from unittest import mock

import pandas as pd
from common import RESULTS_DIRECTORY
from match_labels import DATASETS

from scmingle._annotation.matching import match_model

STUDIES = {name: dataset.study for name, dataset in DATASETS.items()}
STUDIES |= {"atac/buenrostro_2donors": "Buenrostro", "rna/kang_ifnb": "Kang"}


def get_held_out_path(study):
    return RESULTS_DIRECTORY / f"match_model without {study}.tsv"


def use_held_out_coefficients(query, reference):
    """Return a context manager. A query that is derived from its reference's data set may lack that set's name."""
    name = query.uns.get("dataset_name") or getattr(reference, "uns", {}).get("dataset_name")
    if name not in STUDIES:
        return nullcontext()
    table = pd.read_table(get_held_out_path(STUDIES[name]), index_col=["score", "predictor"])
    return mock.patch.object(match_model, "load_coefficients", return_value=table)
