import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from sklearn import metrics

import scmingle as sm


@pytest.fixture
def label_pairs():
    """True labels, and predictions of which 30% are random."""
    rng = np.random.default_rng(0)
    truth = rng.choice(["B", "NK", "T"], 300, p=[0.3, 0.1, 0.6])
    return truth, np.where(rng.random(300) < 0.7, truth, rng.choice(["B", "NK", "T", "Novel"], 300))


@pytest.fixture
def annotated(simulated):
    reference, query = simulated
    sm.tl.annotate(query, reference, "cell_type")
    return sm.tl.specific_peaks(query, reference, "cell_type", 10, copy=True)


def test_annotation_scores_match_sklearn(label_pairs):
    macro_options = {"labels": ["B", "NK", "T"], "average": "macro"}
    assert sm.metrics.annotation_scores(*label_pairs) == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(*label_pairs),
            "macro_f1": metrics.f1_score(*label_pairs, **macro_options),
            "kappa": metrics.cohen_kappa_score(*label_pairs),
            "jaccard": metrics.jaccard_score(*label_pairs, **macro_options),
        }
    )


def test_rare_and_novel_type_scores_match_sklearn(label_pairs):
    truth, predictions = label_pairs
    for actual, binary_labels in (
        (sm.metrics.rare_type_scores(truth, predictions), (truth == "NK", predictions == "NK")),
        (sm.metrics.novel_type_scores(truth, predictions, ["NK", "T"]), (truth == "B", predictions == "Novel")),
    ):
        expected = metrics.precision_recall_fscore_support(*binary_labels, average="binary")[:3]
        assert tuple(actual.values()) == pytest.approx(expected)


def test_imbalance_degree_and_calibration_error_match_closed_form():
    assert sm.metrics.imbalance_degree(list("aabc")) == pytest.approx(1 - 1.5 * np.log(2) / np.log(3))
    assert sm.metrics.calibration_error([1, 0, 1, 1], [0.95, 0.95, 0.55, 0.55]) == pytest.approx(0.45)


def test_confusion_plot_is_row_normalized(annotated):
    expected = pd.crosstab(annotated.obs["cell_type"], annotated.obs["mingle"], normalize="index")
    np.testing.assert_allclose(sm.pl.confusion(annotated, "cell_type").images[0].get_array(), expected)


def test_specific_peaks_plot_has_maximum_accessibility_in_matching_type(annotated):
    accessibility = sm.pl.specific_peaks(annotated).images[0].get_array()
    assert (accessibility.argmax(axis=0) == np.arange(50) // 10).mean() > 0.9


@pytest.mark.parametrize("plot_name", ["confidence", "novelty", "joint_embedding", "specific_peaks"])
def test_plot_returns_passed_axes_and_does_not_modify_data(annotated, plot_name):
    original = annotated.copy()
    figure, ax = pyplot.subplots()
    options = {"max_cells": 40} if plot_name == "joint_embedding" else {}
    assert getattr(sm.pl, plot_name)(annotated, ax=ax, **options) is ax
    figure.canvas.draw()
    assert ax.has_data()
    assert annotated.obs.equals(original.obs)
    assert list(annotated.uns) == list(original.uns)
