import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from pasca.sgap.metrics import Scorer, best_threshold
from tests.sgap.reference import seeds

RANKINGS = {"roc_auc": metrics.roc_auc_score, "average_precision": metrics.average_precision_score}


@st.composite
def tied_predictions(draw, classes=4):
    """Probabilities that take few values, and labels of at least classes 0 and 1."""
    random, rows = np.random.default_rng(draw(seeds)), draw(st.integers(2, 40))
    votes = random.integers(1, draw(st.sampled_from([4, 2, 1000])), (rows, classes))
    labels = np.append([0, 1], random.integers(classes, size=rows - 2))
    return (votes / votes.sum(axis=1, keepdims=True)).astype(np.float32), labels


@given(tied_predictions())
def test_accuracy_and_macro_f1_equal_scikit_learns(case):
    probabilities, labels = case
    predicted = probabilities.argmax(axis=1)
    assert Scorer("accuracy")(*case) == pytest.approx(metrics.accuracy_score(labels, predicted))
    expected = metrics.f1_score(labels, predicted, average="macro")
    assert Scorer("macro_f1")(*case) == pytest.approx(expected)


@pytest.mark.parametrize("metric", RANKINGS)
@given(tied_predictions(classes=2), st.integers(0, 1))
def test_two_classes_rank_the_positive_one(metric, case, positive):
    probabilities, labels = case
    expected = RANKINGS[metric](labels == positive, probabilities[:, positive])
    assert Scorer(metric, positive)(*case) == pytest.approx(expected)


@pytest.mark.parametrize("metric", RANKINGS)
@given(tied_predictions())
def test_more_classes_average_those_present(metric, case):
    probabilities, labels = case
    scores = [RANKINGS[metric](labels == label, probabilities[:, label]) for label in set(labels)]
    assert Scorer(metric)(*case) == pytest.approx(np.mean(scores))


@pytest.mark.parametrize("metric", ["accuracy", "macro_f1", *RANKINGS])
def test_no_rows_have_no_score(metric):
    assert Scorer(metric)(np.zeros((0, 2)), np.zeros(0, int)) is None


@pytest.mark.parametrize("metric", RANKINGS)
@pytest.mark.parametrize("positive", [None, 0, 1])
def test_one_class_has_no_ranking(metric, positive):
    assert Scorer(metric, positive)(np.eye(2), np.ones(2, int)) is None


@given(tied_predictions(classes=2))
def test_the_threshold_reaches_the_highest_f1(case):
    scores, labels = case[0][:, 1], case[1]
    precision, recall, _ = metrics.precision_recall_curve(labels, scores)
    highest = np.max(2 * precision * recall / np.maximum(precision + recall, 1e-12))
    threshold = best_threshold(scores, labels == 1)
    assert metrics.f1_score(labels, scores >= threshold) == pytest.approx(highest)


def test_the_threshold_lies_halfway_between_two_scores():
    scores = np.float32([0.125, 0.25, 0.75, 1])
    assert best_threshold(scores, scores > 0.5) == 0.5


@pytest.mark.parametrize("lower", [0.5, 0.99999994, 0.9999999])
def test_the_threshold_parts_neighbouring_floats(lower):
    scores = np.float32([lower, np.nextafter(np.float32(lower), np.float32(2))])
    assert (scores >= best_threshold(scores, np.array([False, True]))).tolist() == [False, True]


def test_the_threshold_is_a_half_without_positives():
    assert best_threshold(np.float32([0.1, 0.7]), np.zeros(2, bool)) == 0.5
