import numpy as np
import pytest
import torch

from pasca.suggest.improvement import Improvement
from pasca.suggest.outcomes import Goals
from pasca.suggest.pareto import hypervolume
from pasca.suggest.surrogate import Posterior, Surrogate
from pasca.suggest.trials import Objective, Observation


def expected(front, reference, means, deviation):
    means = torch.tensor(np.array([means]), dtype=torch.float64)
    improvement = Improvement(np.array(front, dtype=float), np.array(reference, dtype=float))
    return improvement(means, torch.full_like(means, deviation), torch.ones(means.shape[:2])).item()


@pytest.mark.parametrize("objectives", [1, 2, 3])
@pytest.mark.parametrize("rows", [0, 6])
def test_it_is_the_mean_gain_in_hypervolume_over_draws(objectives, rows):
    rng = np.random.default_rng(0)
    front, reference = rng.uniform(0.3, 1.1, (rows, objectives)), np.ones(objectives)
    mean = np.full(objectives, 0.4)
    draws = rng.normal(mean, 0.2, (1500, objectives))
    gains = [hypervolume([*front, draw], reference) for draw in draws]
    gains = np.array(gains) - hypervolume(front, reference)
    assert expected(front, reference, [mean], 0.2) == pytest.approx(
        gains.mean(), abs=4 * gains.std() / len(draws) ** 0.5
    )


def test_levels_add_up_in_different_boxes_but_not_in_the_same_one():
    front, reference = [[1, 3], [3, 1]], [4, 4]
    assert expected(front, reference, [[2, 2], [2, 2]], 1e-9) == pytest.approx(1)
    assert expected(front, reference, [[0, 3], [3, 0]], 1e-9) == pytest.approx(2)


def test_a_level_is_the_best_error_among_the_cheapest_variants():
    goals = Goals([Objective("cost", log=True), Objective("error")], variants=4)
    measured = [(1000, 0.3), (10, 0.4), (1, np.nan), (100, 0.2)]
    outcome = goals.outcome([Observation({}, values) for values in measured])
    assert np.unique(outcome.levels, axis=0).tolist() == [[1, 0.4], [2, 0.2], [3, 0.2]]
    assert outcome.front.tolist() == [[1, 0.4], [2, 0.2]]


def test_the_posterior_is_gpytorchs_and_pending_points_only_remove_doubt():
    rng = np.random.default_rng(0)
    features, queries = rng.random((20, 3)), rng.random((5, 3))
    targets = np.sin(4 * features[:, 0]) + 0.1 * rng.standard_normal(20)
    targets = (targets - targets.mean()) / targets.std()
    surrogate = Surrogate(np.array([0, 1, 1]), fields=2)
    surrogate.fit(features, targets)

    mean, deviation = Posterior(surrogate, features, targets[:, None]).predict(queries)
    theirs = surrogate.eval()(torch.tensor(queries))
    torch.testing.assert_close(mean[:, 0], theirs.mean)
    torch.testing.assert_close(deviation[:, 0], theirs.stddev)

    pending = Posterior(surrogate, np.vstack([features, queries]), targets[:, None])
    same_mean, less_doubt = pending.predict(queries)
    torch.testing.assert_close(same_mean, mean)
    assert (less_doubt < deviation).all()
