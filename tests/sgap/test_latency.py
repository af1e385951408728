from itertools import accumulate
from types import SimpleNamespace

import pytest
import torch

from pasca.sgap import latency
from pasca.sgap.latency import fastest_ms

CPU = torch.device("cpu")


@pytest.mark.parametrize(
    ("budget_ms", "most_runs", "expected"), [(0, 9, 8), (10, 9, 4), (99, 3, 4), (99, 4, 1)]
)
def test_the_least_time_within_the_budget_counts(budget_ms, most_runs, expected, monkeypatch):
    clock = accumulate(ms / 1e3 for run in (8, 4, 6, 1) for ms in (0, run))
    monkeypatch.setattr(latency, "time", SimpleNamespace(thread_time=lambda: next(clock)))
    assert fastest_ms(lambda: "done", CPU, budget_ms, most_runs) == (
        "done",
        pytest.approx(expected),
    )


def test_timing_takes_one_thread_and_gives_the_others_back():
    torch.set_num_threads(2)
    assert fastest_ms(torch.get_num_threads, CPU, 0, 1)[0] == 1
    assert torch.get_num_threads() == 2
