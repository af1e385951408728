import logging
import math
import random
import subprocess
import sys

import numpy as np
import pytest
import torch

from pasca.errors import InputError
from pasca.suggest import surrogate
from pasca.suggest.engine import Engine
from pasca.suggest.pareto import hypervolume
from pasca.suggest.space import Categorical, Interval, Ordinal, Space
from pasca.suggest.trials import ActiveTrial, CompletedTrial, Objective, Observation
from tests.suggest.problems import OBJECTIVES, SPACE, canonical, costs, measure, search, values

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(autouse=True)
def no_silent_fallback(caplog):
    """Falling back to random points would let most of these tests pass."""
    caplog.set_level(logging.INFO, "pasca.suggest")
    yield
    assert not caplog.get_records("call")


@pytest.mark.slow
def test_quick_trials_are_preferred():
    def effort(point):
        return 100 ** (point["kind"] != "a")

    def quick(**options):
        trials = search(Engine(SPACE, OBJECTIVES, seed=0, **options), 18)[6:]
        return sum(trial.point["kind"] == "a" for trial in trials)

    assert quick(effort=effort) >= quick() + 3


def distinct(trials, space=SPACE):
    return len({space.key(trial.point) for trial in trials})


def with_values(change):
    return lambda point: [Observation(o.variant, change(*o.values)) for o in measure(point)]


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"known": {"cost": costs}}], ids=["learnt", "known"])
def test_it_finds_a_better_front_than_random_search(options):
    def volume(seed, **options):
        found = np.array(values(search(Engine(SPACE, OBJECTIVES, seed=seed, **options), 25)))
        return hypervolume(np.column_stack([found[:, 0], np.log10(found[:, 1])]), (0.2, 3))

    guided = [volume(seed, **options) for seed in range(3)]
    assert min(guided) > max(volume(seed, strategy="random") for seed in range(3))


@pytest.mark.slow
@pytest.mark.parametrize("count", [1, 3])
def test_one_or_three_objectives_reach_the_lowest_error(count):
    objectives = [*OBJECTIVES, Objective("time")][:count]
    observe = with_values(lambda error, cost: (error, cost, 1 / error + cost % 7)[:count])
    engine = Engine(SPACE, objectives, seed=0)
    assert min(values(search(engine, 30, observe)))[0] < 0.125
    assert len(engine.reference_point()) == count


@pytest.mark.slow
def test_a_fresh_engine_suggests_what_the_one_that_lived_through_it_does():
    def build():
        return Engine(SPACE, OBJECTIVES, seed=3, hints=lambda p: [math.log10(costs(p)[0])])

    class Checked:
        lived = build()

        def update(self, completed, active):
            self.history = list(completed), list(active)
            self.lived.update(completed, active)

        def suggest(self):
            fresh = build()
            fresh.update(*(trials[::-1] for trials in self.history))
            point = self.lived.suggest()
            assert point == fresh.suggest()
            return point

    trials = search(Checked(), 21, lambda p: [] if p["kind"] == "a" else measure(p), in_flight=3)
    assert distinct(trials) == 21


def test_a_replaced_history_is_forgotten():
    lived, fresh = (Engine(SPACE, OBJECTIVES, seed=0) for _ in range(2))
    search(lived, 12)
    other = search(Engine(SPACE, OBJECTIVES, seed=1, strategy="random"), 12)
    lived.update(other, [])
    fresh.update(other, [])
    assert lived.suggest() == fresh.suggest()


def test_only_the_seed_decides_and_global_generators_are_left_alone():
    def points(seed, global_seed):
        for generator in (random.seed, np.random.seed, torch.manual_seed):
            generator(global_seed)
        trials = search(Engine(SPACE, OBJECTIVES, seed=seed), 12)
        assert random.random() == random.Random(global_seed).random()
        assert np.random.random() == np.random.RandomState(global_seed).random()
        assert torch.rand(1) == torch.rand(1, generator=torch.Generator().manual_seed(global_seed))
        return [trial.point for trial in trials]

    assert points(0, global_seed=1) == points(0, global_seed=2) != points(1, global_seed=1)


def test_suggestions_are_canonical_and_within_the_space():
    for trial in search(Engine(SPACE, OBJECTIVES, seed=0), 30, in_flight=4):
        point = trial.point
        assert point == canonical(point)
        assert point["width"] in ((0,) if point["depth"] == 1 else SPACE.fields["width"].values)
        assert 1e-4 <= point["rate"] <= 1
        assert [type(point[name]) for name in ("depth", "rate", "pinned")] == [int, float, bool]


@pytest.mark.parametrize("strategy", ["ehvi", "random"])
def test_a_space_that_is_mostly_duplicates_runs_out_exactly(strategy):
    fields = {name: Ordinal(tuple(range(14))) for name in "xyz"} | {"w": Interval(2, 2)}
    space = Space(fields, lambda p: p | {"x": 1, "y": 1, "z": 1} if p["x"] or p["y"] else p)
    engine = Engine(space, [Objective("error")], seed=0, strategy=strategy)
    trials = search(engine, 99, lambda p: [Observation({}, (p["z"],))], in_flight=2)
    assert len(trials) == distinct(trials, space) == 15
    assert engine.suggest() is None


def test_a_space_with_every_field_pinned_holds_one_trial():
    engine = Engine(Space({"x": Categorical(("a",))}), OBJECTIVES, seed=0)
    assert [trial.point for trial in search(engine, 5, lambda p: [])] == [{"x": "a"}]


def test_initial_points_come_first_once_each_and_not_for_the_control():
    first = {"depth": 1, "width": 16, "kind": "a", "rate": 0.5, "decay": 0, "pinned": True}
    initial = [first, first | {"width": 32}, first | {"depth": 2}]
    guided = search(Engine(SPACE, OBJECTIVES, seed=0, initial=initial), 2, in_flight=2)
    assert [trial.point for trial in guided] == [canonical(first), initial[2]]
    control = search(Engine(SPACE, OBJECTIVES, seed=0, initial=initial, strategy="random"), 2)
    assert all(trial.point["rate"] != 0.5 for trial in control)


def test_running_trials_push_the_next_suggestion_away():
    space = Space({"x": Interval(0, 1)})
    seen = [0.0, 0.05, 0.1, 0.48, 0.5, 0.52, 0.9, 0.95, 1.0]
    completed = [
        CompletedTrial(number, {"x": x}, [Observation({}, (x, 1 - x))])
        for number, x in enumerate(seen)
    ]
    engine = Engine(space, [Objective("a"), Objective("b")], seed=0)
    engine.update(completed, [])
    first = engine.suggest()
    engine.update(completed, [ActiveTrial(len(seen), first)])
    assert abs(engine.suggest()["x"] - first["x"]) > 0.05


def test_it_steers_away_from_the_kind_of_point_that_fails():
    def observe(point):
        return measure(point) if point["kind"] in "cd" else []

    trials = search(Engine(SPACE, OBJECTIVES, seed=0), 40, observe)
    assert sum(not trial.observations for trial in trials[16:]) <= 3  # 12 by chance


@pytest.mark.parametrize(
    "observe",
    [
        lambda point: [],
        with_values(lambda error, cost: (math.nan, cost)),
        with_values(lambda error, cost: (math.nan if cost % 3 else error, cost)),
        with_values(lambda error, cost: (error, math.inf if error > 0.2 else cost)),
        with_values(lambda error, cost: (0.5, 7.0)),
        with_values(lambda error, cost: (0.0, 0.0)),
        with_values(lambda error, cost: (1e30 if error > 0.2 else -error, cost)),
    ],
    ids=["failed", "nan", "some nan", "some inf", "constant", "zero", "huge"],
)
def test_odd_results_do_not_stop_it(observe):
    assert distinct(search(Engine(SPACE, OBJECTIVES, seed=0), 13, observe, in_flight=2)) == 13


@pytest.mark.parametrize("broken", ["Surrogate.fit", "Posterior.__init__"])
def test_a_broken_surrogate_is_logged_and_survived(broken, monkeypatch, caplog):
    def fail(*_):
        raise torch.linalg.LinAlgError("not positive definite")

    monkeypatch.setattr(f"{surrogate.__name__}.{broken}", fail)
    assert distinct(search(Engine(SPACE, OBJECTIVES, seed=0), 12)) == 12
    assert "not positive definite" in caplog.text
    caplog.clear()


@pytest.mark.parametrize("optimised", [True, False])
@pytest.mark.parametrize("known", [{}, {"cost": costs}], ids=["learnt", "known"])
def test_it_reaches_and_keeps_within_a_tight_limit(optimised, known):
    objectives = [Objective("error"), Objective("cost", log=True, limit=15, optimised=optimised)]
    costly = {"width": 128, "kind": "c", "rate": 0.01, "decay": 0, "pinned": True}
    initial = [costly | {"depth": depth} for depth in range(2, 9)]
    trials = search(Engine(SPACE, objectives, seed=0, initial=initial, known=known), 24)
    assert sum(trial.point["depth"] == 1 for trial in trials[14:]) >= 7  # 1 in 8 by chance


def test_the_reference_point_is_in_raw_units_and_beyond_the_best():
    engine = Engine(SPACE, OBJECTIVES, seed=0, strategy="random")
    assert engine.reference_point() is None
    errors, dear = zip(*values(search(engine, 20)), strict=True)
    error, cost = engine.reference_point()
    assert min(errors) < error < max(errors)
    assert max(dear) < cost < 2 * max(dear)


def test_the_reference_point_stops_at_a_limit():
    engine = Engine(SPACE, [OBJECTIVES[0], Objective("cost", log=True, limit=100)], seed=0)
    search(engine, 6)
    assert engine.reference_point()[1] == pytest.approx(100)


def test_a_long_history_leaves_the_surrogates_a_bounded_size(monkeypatch):
    sizes = []
    cholesky = torch.linalg.cholesky
    monkeypatch.setattr(torch.linalg, "cholesky", lambda m: sizes.append(len(m)) or cholesky(m))
    engine = Engine(SPACE, OBJECTIVES, seed=0)
    engine.update(search(Engine(SPACE, OBJECTIVES, seed=0, strategy="random"), 400), [])
    assert measure(engine.suggest())[3].values[0] < 0.15
    assert max(sizes) == 128


@pytest.mark.parametrize(
    "build",
    [
        lambda: Categorical(()),
        lambda: Ordinal((-1, 1), log=True),
        lambda: Interval(1, 0),
        lambda: Interval(0, 1, log=True),
        lambda: Engine(SPACE, [Objective("cost", optimised=False)], seed=0),
        lambda: Engine(SPACE, OBJECTIVES, seed=0, strategy="grid"),
    ],
)
def test_bad_input_is_refused(build):
    with pytest.raises(InputError):
        build()


def test_spaces_and_fronts_need_no_torch():
    code = "import sys, pasca.suggest.space, pasca.suggest.pareto; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
