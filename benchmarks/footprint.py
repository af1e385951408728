"""The memory of each part of a deployment, idle and during a search. It needs helm on PATH.

python -m benchmarks.footprint GRAPH
"""

import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

import pasca
from tests.deploy.manifests import chart_containers
from tests.deploy.stack import Stack

PARTS = ("server", "ray", "worker", "redis-0")


def megabytes(stack):
    sizes = dict.fromkeys(PARTS, 0.0)
    for part in PARTS:
        first = psutil.Process(stack.processes[part].pid)
        for process in (first, *first.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                sizes[part] += process.memory_full_info().pss / 1e6
    return sizes


def main(graph):
    with tempfile.TemporaryDirectory() as folder, Stack(Path(folder), chart_containers()) as stack:
        for role in stack.containers.keys() - {"test"}:
            stack.start(role)
        stack.wait_until(lambda: stack.is_ready("server"), "the server is ready")
        token = stack.containers["server"].environment["PASCA_TOKEN"]
        client = pasca.Client(stack.url("server"), token)
        stack.wait_until(client.workers, "a worker has connected")
        idle = peak = megabytes(stack)
        job = client.submit("search", client.upload(graph)["id"], trials=20, finalists=0)
        for _ in client.watch(job["id"]):
            peak = {part: max(size, peak[part]) for part, size in megabytes(stack).items()}
            time.sleep(0.5)
        client.wait(job["id"])
    for part in PARTS:
        print(f"{part}: {idle[part]:,.0f} MB idle, {peak[part]:,.0f} MB at the peak")


if __name__ == "__main__":
    main(*sys.argv[1:])
