"""Each ``use_*`` field of ``AnnotationParameters`` disables its stage."""

from dataclasses import fields, replace

import numpy as np
import pytest
import scipy.sparse as sp

from scmingle._annotation.default_recipe import DefaultModel
from scmingle._annotation.inputs import AnnotationInput, FullQueryCounts, SharedFeatureCounts
from scmingle._annotation.parameters import AnnotationParameters
from scmingle._annotation.peak_masks import compute_peak_masks
from scmingle._backend.blocks import MemoryBlocks
from scmingle._backend.modality import Features, Modality

STAGE_FLAGS = [field.name for field in fields(AnnotationParameters) if field.name.startswith("use_")]
N_PEAKS = 4000
N_SHARED_PEAKS = 3000


@pytest.fixture(scope="module")
def inputs():
    """Four known types, and a shallower query with a batch effect, extra peaks and a fifth, novel type."""
    rng = np.random.default_rng(0)
    log_rates = rng.normal(-2.5, 0.7, N_PEAKS) + rng.normal(size=(5, N_PEAKS)) * 0.6
    reference_labels = np.arange(800) % 4
    query_labels = np.arange(600) % 5
    reference = rng.random((800, N_PEAKS)) < np.exp(log_rates[reference_labels])
    query = rng.random((600, N_PEAKS)) < 0.5 * np.exp(log_rates[query_labels] + rng.normal(0, 0.1, N_PEAKS))
    reference = sp.csr_matrix(reference, dtype=np.float32)
    query = sp.csr_matrix(query, dtype=np.float32)
    shared_counts = SharedFeatureCounts(
        reference[:, :N_SHARED_PEAKS], query[:, :N_SHARED_PEAKS], np.zeros((N_SHARED_PEAKS, 4)), is_binary=True
    )
    modality = Modality("", Features(range(N_PEAKS), "peaks", None), MemoryBlocks(query, 1), np.arange(600), 600)
    return AnnotationInput(
        shared_counts=[shared_counts],
        reference_types=reference_labels,
        n_cells_per_type=np.bincount(reference_labels),
        query=[],
        sampled_cells=np.arange(600),
        has_counts=np.ones(600, bool),
        batches=np.zeros(600, np.int32),
        full_query=FullQueryCounts(0, modality, query),
    )


def predict_sample(inputs, parameters):
    model = DefaultModel.fit(inputs, np.random.default_rng(0), 1, parameters)
    return model.predict(model.encoded_sample)


@pytest.fixture(scope="module")
def default_predictions(inputs):
    return predict_sample(inputs, AnnotationParameters())


@pytest.mark.parametrize("flag", [flag for flag in STAGE_FLAGS if flag != "use_novel_subtypes"])
def test_disabling_one_stage_changes_the_predictions(inputs, default_predictions, flag):
    predictions = predict_sample(inputs, replace(AnnotationParameters(), **{flag: False}))
    assert not all(map(np.array_equal, predictions, default_predictions, strict=True))


@pytest.mark.parametrize("use_novel_subtypes", [True, False])
def test_without_cluster_novelty_only_the_subtype_search_detects_the_novel_type(inputs, use_novel_subtypes):
    parameters = AnnotationParameters(use_cluster_novelty=False, use_novel_subtypes=use_novel_subtypes)
    is_novel = predict_sample(inputs, parameters).novelty > 0.5
    assert is_novel[4::5].mean() == pytest.approx(float(use_novel_subtypes), abs=0.1)


def test_disabling_all_stages_classifies_known_types_and_predicts_no_novel_cell(inputs):
    predictions = predict_sample(inputs, replace(AnnotationParameters(), **dict.fromkeys(STAGE_FLAGS, False)))
    labels = np.arange(600) % 5
    assert (predictions.probabilities.argmax(axis=1) == labels)[labels < 4].mean() > 0.95
    assert not predictions.novelty.any()


def test_masks_sum_to_n_peaks_with_and_without_training(inputs):
    untrained, trained = (
        compute_peak_masks(inputs, 50, np.random.default_rng(0), "cpu", 1, AnnotationParameters(n_mask_steps=n_steps))
        for n_steps in (0, 2)
    )
    np.testing.assert_allclose([untrained.sum(axis=0), trained.sum(axis=0)], 50, rtol=0.01)
    assert not np.allclose(untrained, trained)
