"""Numba's parallel loops, on as many threads as torch is set to use."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numba
import torch

# Where OpenMP is missing, Numba's fallback aborts if two threads start a parallel loop at once.
_one_launch_at_a_time = threading.Lock()


def thread_count() -> int:
    return min(torch.get_num_threads(), int(numba.config.NUMBA_NUM_THREADS))


@contextmanager
def one_thread() -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@contextmanager
def parallel_launch() -> Iterator[None]:
    torch_threads = torch.get_num_threads()
    with _one_launch_at_a_time:
        numba.set_num_threads(thread_count())
        # The two share one OpenMP runtime, and Numba's first call resets its thread count.
        if torch.get_num_threads() != torch_threads:
            torch.set_num_threads(torch_threads)
        yield
