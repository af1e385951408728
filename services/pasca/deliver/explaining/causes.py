"""What may move a prediction, as named groups of a scene's columns, and finding those that do."""

import heapq
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from pasca.deliver.bundle import Manifest
from pasca.deliver.scene import Scene
from pasca.graph.blocks import Block
from pasca.relations.path import Path
from pasca.sgap.stages import operators_of

# The name of the relation that hops and smoothing follow.
EDGES = "edges"
STRUCTURE = "place in the graph"
Item = TypeVar("Item")


class Group(NamedTuple):
    """Some columns of a scene's features, which have the key None, and of its blocks."""

    name: str
    columns: Mapping[Block | None, np.ndarray]
    # The name of the path that they lie along.
    relation: str | None = None


def feature_groups(manifest: Manifest) -> list[Group]:
    """One for each of the user's columns."""
    slices: dict[Block | None, dict[str, slice]] = {None: manifest.encoding.slices()}
    if manifest.structure:
        slices[None][STRUCTURE] = slice(manifest.encoding.width, manifest.width)
    slices.update((name, each.slices()) for name, each in manifest.extras.encodings.items())
    if manifest.extras.fastrp:
        slices["fastrp"] = {STRUCTURE: slice(0, manifest.extras.fastrp.dimension)}
    groups: dict[str, dict[Block | None, np.ndarray]] = {}
    for block, by_name in slices.items():
        for name, each in by_name.items():
            groups.setdefault(name, {})[block] = np.arange(each.start, each.stop)
    return [Group(name, columns) for name, columns in groups.items()]


def path_groups(manifest: Manifest) -> list[Group]:
    """For each path: how many rows it reaches, how old they are, and each of their columns."""
    groups: list[Group] = []
    for number, path in enumerate(manifest.paths):
        owners = np.array(list(_owners(path)))
        groups += (
            Group(name, {number: np.flatnonzero(owners == name)}, path.name)
            for name in dict.fromkeys(owners.tolist())
        )
    return groups


def follows_edges(manifest: Manifest) -> bool:
    return bool(operators_of(manifest.record.designs))


def columns_in(groups: Sequence[Group], block: Block | None) -> np.ndarray:
    return np.concatenate([[], *(group.columns.get(block, []) for group in groups)]).astype(int)


def without_labels(scene: Scene) -> Scene:
    known = scene.known and (np.zeros_like(scene.known[0]), np.zeros_like(scene.known[1]))
    return replace(scene, known=known)


def most_moving(
    items: Sequence[Item], effect_of: Callable[[Sequence[Item]], float], budget: int
) -> list[tuple[Item, float]]:
    """Items with their effects, the largest first, in about `budget` calls.

    Where there are more items than that, they are tried in runs, and the run of the largest effect
    is halved until it is one item.
    """
    runs = len(items) if len(items) <= budget else budget // 3
    bounds = np.linspace(0, len(items), runs + 1).astype(int).tolist()
    heap: list[tuple[float, int, int, float]] = []
    found: list[tuple[Item, float]] = []

    def measure(start: int, stop: int) -> None:
        effect = effect_of(items[start:stop])
        if stop - start == 1:
            found.append((items[start], effect))
        else:
            heapq.heappush(heap, (-abs(effect), start, stop, effect))

    for start, stop in pairwise(bounds):
        measure(start, stop)
    for _ in range((budget - runs) // 2):
        if heap:
            _, start, stop, _ = heapq.heappop(heap)
            measure(start, (start + stop) // 2)
            measure((start + stop) // 2, stop)
    return sorted(found, key=lambda pair: -abs(pair[1]))


def _owners(path: Path) -> Iterator[str]:
    """For each of a path's columns, what it tells of."""
    for name in path.counts * (1 + path.is_averaged):
        yield "age of rows" if name.startswith("age") else "number of rows"
    series = iter(path.message.series)
    for encoder in path.message.narrow.columns:
        for _ in range(encoder.width + (encoder.name in path.message.marked)):
            yield from [encoder.name] * len(path.statistics(next(series)))
    wide = [encoder.name for encoder in path.message.wide.columns for _ in range(encoder.width)]
    if len(wide) != path.message.wide_width:  # Folded together, or ids.
        wide = [", ".join(dict.fromkeys(wide)) or "id"] * path.message.wide_width
    yield from wide
