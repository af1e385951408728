"""Which of a Ray cluster's nodes may be given actors."""

from typing import Any

import ray
from ray._private.state import state


def usable_nodes() -> dict[str, Any]:
    """By id, the nodes that have CPUs and are not leaving."""
    leaving = state.get_draining_nodes()
    return {
        node["NodeID"]: node
        for node in ray.nodes()
        if node["Alive"] and node["Resources"].get("CPU", 0) >= 1 and node["NodeID"] not in leaving
    }
