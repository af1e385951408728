import numpy as np
import pytest
import torch
from botorch.utils.multi_objective.hypervolume import Hypervolume
from hypothesis import given
from hypothesis import strategies as st

from pasca.suggest.pareto import hypervolume, pareto_mask


@st.composite
def tables(draw, rows=600, columns=(1, 2, 3, 4)):
    """Few distinct values make ties; a tilt towards a plane makes large fronts."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    shape = draw(st.integers(0, rows)), draw(st.sampled_from(columns))
    values = rng.integers(0, draw(st.sampled_from([2, 6, 1000])), shape).astype(float)
    if draw(st.booleans()):
        values[:, -1] = values[:, -1] // 4 - values[:, :-1].sum(axis=1)
    return values


def by_definition(values):
    return [
        not np.isnan(row).any()
        and not ((values <= row).all(axis=1) & (values < row).any(axis=1)).any()
        and not (values[:index] == row).all(axis=1).any()
        for index, row in enumerate(values)
    ]


@given(tables(), st.sampled_from([np.nan, np.inf, -np.inf, 0.0]))
def test_the_front_is_the_rows_that_nothing_dominates(values, oddity):
    values[::17, -1] = oddity
    assert pareto_mask(values).tolist() == by_definition(values)


def test_a_repeat_and_a_nan_are_left_out():
    values = [[1, 3], [2, 2], [2, 2], [0, np.nan], [3, 2], [3, 1]]
    assert pareto_mask(values).tolist() == [True, True, False, False, False, True]


@given(tables(rows=60, columns=(2, 3)))
def test_hypervolume_agrees_with_botorch(values):
    reference = np.full(values.shape[1], values.max(initial=0) * 0.8 + 0.5)
    front = values[pareto_mask(values)]
    expected = Hypervolume(torch.tensor(-reference)).compute(torch.tensor(-front))
    assert hypervolume(values, reference) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("values", "reference", "volume"),
    [
        ([[3], [1], [np.nan]], [4], 3),
        ([[1, 3], [2, 2], [3, 3], [0, 5]], [4, 4], 5),
        ([[0, 0, 1], [1, 1, 0]], [2, 2, 2], 5),
        ([], [1, 1], 0),
    ],
)
def test_hypervolume_of_small_fronts(values, reference, volume):
    assert hypervolume(values, reference) == volume
