"""The peak memory of a default search of coauthor_physics, summed over all of its processes."""

import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.measure import DATA, search_command


def resident_bytes(root: psutil.Process) -> int:
    """Pages that processes share count once for each of them, so this errs high."""
    total = 0
    for process in [root, *root.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return total


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        started, peak = time.perf_counter(), 0
        search = psutil.Popen(search_command(DATA / "coauthor_physics", Path(folder)))
        while search.poll() is None:
            peak = max(peak, resident_bytes(search))
            time.sleep(0.1)
    if search.returncode:
        raise subprocess.CalledProcessError(search.returncode, search.args)
    print(f"Peak: {peak / 1e9:.2f} GB, in {time.perf_counter() - started:.0f} s")


if __name__ == "__main__":
    main()
