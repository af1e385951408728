from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pasca.cluster.placement import (
    IDLE_WORKER_BYTES,
    Capacity,
    Layout,
    lay_out,
    private_capacity,
    spread,
)
from pasca.cluster.plan import Contact, PoolPlan

GB = 10**9


def plan_of(**fields):
    usual = {"ray": "head:6379", "workers": None, "cores": 8, "gpus": 0}
    return PoolPlan(server=Contact(address="", token=""), store="", cache_limit=0, **usual | fields)


@pytest.mark.parametrize(
    ("node", "options", "layout"),
    [
        (Capacity(0, 2, 40 * GB), {}, Layout(0)),
        (Capacity(4, 0, 40 * GB), {}, Layout(4, 1, "cpu", 0, 8_400_000_000)),
        (Capacity(16, 0, 40 * GB), {"workers": 3}, Layout(3, 5, "cpu", 0, 11_400_000_000)),
        (Capacity(16, 0, 4 * GB), {}, Layout(2, 8, "cpu", 0, 1_200_000_000)),
        (Capacity(16, 0, 40 * GB), {"worker_memory": 8 * GB}, Layout(4, 4, "cpu", 0, 8 * GB)),
        (Capacity(1, 0, GB // 2), {}, Layout(1, 1, "cpu", 0, 100_000_000)),
        (Capacity(16, 2, 80 * GB), {}, Layout(8, 2, "cuda", 0.25, 7 * GB)),
        (Capacity(16, 2, 80 * GB), {"workers": 2}, Layout(2, 8, "cuda", 1, 34 * GB)),
        (Capacity(3, 2, 80 * GB), {}, Layout(3, 1, "cuda", 0.5, 22 * GB)),
    ],
)
def test_a_node_is_cut_into_slots(node, options, layout):
    assert lay_out(node, plan_of(**options)) == layout


@pytest.mark.parametrize(
    ("workers", "gpus", "threads", "share"), [(1, 0, 8, 0), (3, 1, 2, 0.3333), (16, 8, 1, 0.5)]
)
def test_a_private_ray_has_just_the_workers_asked_for(workers, gpus, threads, share):
    plan = plan_of(ray=None, workers=workers, gpus=gpus)
    layout = lay_out(Capacity(*private_capacity(plan), memory=GB), plan)
    assert (layout.slots, layout.threads, layout.gpu_share) == (workers, threads, share)


@given(
    cpus=st.integers(1, 256),
    gpus=st.integers(0, 16),
    gigabytes=st.integers(4, 2000),
    workers=st.none() | st.integers(1, 256),
)
def test_slots_fit_their_node(cpus, gpus, gigabytes, workers):
    layout = lay_out(Capacity(cpus, gpus, gigabytes * GB), plan_of(workers=workers))
    assert 1 <= layout.slots * layout.threads <= cpus
    assert layout.slots * (layout.memory + IDLE_WORKER_BYTES[layout.device]) <= gigabytes * GB
    if gpus:
        assert layout.slots <= gpus * (10_000 // round(layout.gpu_share * 10_000))


@pytest.mark.parametrize(
    ("running", "most", "added"),
    [
        ({}, None, {"a": 4, "b": 1, "c": 4}),
        ({"a": 4, "b": 1}, None, {"c": 4}),
        ({}, 5, {"a": 2, "b": 1, "c": 2}),
        ({"a": 3}, 5, {"b": 1, "c": 1}),
        ({"a": 2, "leaving": 2}, 4, {}),
    ],
)
def test_workers_spread_evenly(running, most, added):
    assert Counter(spread({"a": 4, "b": 1, "c": 4, "head": 0}, running, most)) == added
