"""Timing inference so that a busy machine does not change the answer."""

import time
from collections.abc import Callable
from typing import TypeVar

import torch

from pasca_kernels.threads import one_thread

Result = TypeVar("Result")


def _timed(run: Callable[[], Result], device: torch.device) -> tuple[Result, float]:
    if device.type == "cuda":
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        with torch.cuda.device(device):
            start.record()
            result = run()
            end.record()
        end.synchronize()
        return result, start.elapsed_time(end)
    # This thread's CPU clock stands still while a neighbour has the core.
    started = time.thread_time()
    result = run()
    return result, (time.thread_time() - started) * 1e3


def fastest_ms(
    run: Callable[[], Result], device: torch.device, budget_ms: float, most_runs: int
) -> tuple[Result, float]:
    """Run on one thread until the budget is spent. Noise only adds time, so the least counts."""
    times: list[float] = []
    with one_thread():
        if device.type == "cuda":  # A first run starts libraries and compiles kernels.
            run()
        while not times or (sum(times) < budget_ms and len(times) < most_runs):
            result, milliseconds = _timed(run, device)
            times.append(milliseconds)
    return result, min(times)
