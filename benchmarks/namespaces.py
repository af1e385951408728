"""A cluster whose machines are namespaces, through partitions that heal. Needs root and iproute2.

Server, Ray head, Redis Cluster and two workers each have a network of their own with no default
route, and a read-only file system but for /tmp and one folder that no other can see.
The namespaces have no names, so they end with this process.
"""

import argparse
import json
import os
import secrets
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack
from pathlib import Path

from examples import make_graph
from tests.ray_cluster import Command, Node, Server

NETWORK = "10.213.0"
LEASE_SECONDS = 10
REDIS_PORTS = (7000, 7001, 7002)
TRAINING = {"arch": "pasca-v2", "settings": {"epochs": 200, "patience": 200, "hidden_size": 16}}
# Run in the machine's own folder, before its command.
SEAL = """
own=$PWD
mount -t tmpfs tmp /tmp && mkdir /tmp/own && mount --bind "$own" /tmp/own
mount -t tmpfs others "${own%/*}" && mkdir "$own" && mount --move /tmp/own "$own" && cd "$own"
for path in / "$HOME" "$1"; do mount -o remount,bind,ro "$(findmnt -fno TARGET -T "$path")"; done
shift && exec "$@"
"""


def shell(*command: object) -> None:
    subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)


class Machine:
    """A network namespace, with a cable to this one's bridge."""

    def __init__(self, stack: ExitStack, name: str, number: int) -> None:
        self.name, self.address = name, f"{NETWORK}.{number}"
        holder = subprocess.Popen(
            ["unshare", "--net", "sh", "-c", "echo && read _"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        stack.enter_context(holder).stdout.readline()
        enter = ["nsenter", "--net", f"--target={holder.pid}"]
        shell(
            "ip", "link", "add", f"to-{name}", "type", "veth", "peer", "eth0", "netns", holder.pid
        )
        shell(*enter, "ip", "address", "add", f"{self.address}/24", "dev", "eth0")
        for device in ("lo", "eth0"):
            shell(*enter, "ip", "link", "set", device, "up")
        self.plug("master", "switch", "up")
        self.prefix = [*enter, "unshare", "--mount", "sh", "-ec", SEAL, "sh", __file__]

    def plug(self, *state: str) -> None:
        shell("ip", "link", "set", f"to-{self.name}", *state)


def start_redis(stack: ExitStack, folder: Path, machine: Machine) -> str:
    password = secrets.token_hex(16)
    for port in REDIS_PORTS:
        options = ["--bind", machine.address, "--port", port, "--requirepass", password]
        options += ["--save", "", "--cluster-enabled", "yes"]
        shard = Command(folder / f"redis{port}", *machine.prefix, "redis-server", *options)
        stack.enter_context(shard).wait_until(lambda s=shard: "Ready" in s.output, "Redis starts")
    shards = [f"{machine.address}:{port}" for port in REDIS_PORTS]
    login = ["--no-auth-warning", "-a", password]
    shell("redis-cli", *login, "--cluster", "create", *shards, "--cluster-yes")
    return f"redis+cluster://:{password}@{shards[0]}"


def scores(result: dict) -> list[float]:
    return [result[name] for name in ("val_score", "test_score", "test_std")]


def through_partition(
    server: Server, dataset: str, machine: Machine, node: Node, seconds: float
) -> list[float]:
    """Cut off a worker in mid-training, and return the job's scores."""
    job = server.submit("train", dataset, seeds=4, **TRAINING)

    def trainings_held() -> list[str]:
        names = {worker["name"] for worker in server.workers(node)}
        return [
            key
            for key, task in server.tasks(job).items()
            if (task["kind"], task["state"]) == ("train", "running") and task["worker"] in names
        ]

    server.wait_until(trainings_held, "the worker trains")
    machine.plug("nomaster")  # Packets vanish, and neither end is told.
    cut_at = time.monotonic()
    healing = threading.Timer(seconds, machine.plug, ["master", "switch"])
    healing.start()
    result = server.result(job)
    print(f"The job ended {time.monotonic() - cut_at:.0f} s after a cut of {seconds:g} s began")
    assert any(task["token"] > 1 for task in server.tasks(job).values()), "No task moved."
    healing.join()
    server.wait_until(
        lambda: any(worker["state"] == "idle" for worker in server.workers(node)), "it is back"
    )
    print(f"The node has a worker again, and has joined {node.output.count('joined')} time(s)")
    assert server.result(job) == result, "A late report changed the result."
    return scores(result)


def run(stack: ExitStack, folder: Path, partitions: list[float]) -> None:
    shell("ip", "link", "add", "switch", "up", "type", "bridge")
    shell("ip", "link", "set", "lo", "up")
    shell("ip", "address", "add", f"{NETWORK}.1/24", "dev", "switch")
    names = ("server", "store", "head", "worker1", "worker2")
    front, store, head, *machines = (Machine(stack, n, 2 + i) for i, n in enumerate(names))

    def start_node(machine: Machine, *options: object) -> Node:
        node = Node(folder / machine.name, machine.address, *options, prefix=machine.prefix)
        return stack.enter_context(node)

    ray = ["--ray", f"{head.address}:6379"]
    nodes = [start_node(machine, *ray, "--cpus", 1) for machine in machines]
    start_node(head, "--cpus", 0)
    options = [*ray, "--store", start_redis(stack, folder, store), "--lease-timeout", LEASE_SECONDS]
    prefix = [*front.prefix, "env", "XDG_CACHE_HOME=/tmp"]  # For Numba's compiled kernels.
    server = Server(folder / "server", *options, host=front.address, prefix=prefix)
    stack.enter_context(server).wait_until_ready()
    server.wait_until(lambda: all(map(server.workers, nodes)), "both workers call")
    make_graph.main(str(folder / "graph"), "2000")
    dataset = server.upload(folder / "graph")

    disturbed = [
        through_partition(server, dataset, machines[1], nodes[1], seconds) for seconds in partitions
    ]
    job = server.submit("train", dataset, seeds=4, **TRAINING)
    undisturbed = scores(server.result(job))
    assert all(each == undisturbed for each in disturbed), (disturbed, undisturbed)
    assert len({task["worker"] for task in server.tasks(job).values()}) == 2
    print(f"Every run scored the same as an undisturbed one: {json.dumps(undisturbed)}")
    team = server.result(server.submit("train", dataset, workers_per_trial=2, **TRAINING))
    assert team["val_score"] > undisturbed[0] - 0.05
    print(f"A team across both workers scored {team['val_score']:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    # The node outlasts the first partition. In the second it gives up its cluster, and rejoins.
    parser.add_argument("--partitions", type=float, nargs="+", default=[15, 45], metavar="SECONDS")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if not arguments.inside:
        again = [sys.executable, "-m", "benchmarks.namespaces", *sys.argv[1:], "--inside"]
        os.execvp("unshare", ["unshare", "--net", *again])
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder, ExitStack() as stack:
        try:
            run(stack, Path(folder), arguments.partitions)
        except BaseException:
            for log in sorted([*Path(folder).glob("*/output"), *Path(folder).rglob("workers.log")]):
                print(f"== {log}", *log.read_text().splitlines()[-15:], sep="\n", file=sys.stderr)
            raise


if __name__ == "__main__":
    main()
