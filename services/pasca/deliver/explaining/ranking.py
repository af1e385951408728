"""What a whole model relies on: how far its predictions move when each part is shuffled or cut."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from pasca.columns.matrix import Matrix
from pasca.deliver.explaining import causes
from pasca.deliver.explaining.causes import Group
from pasca.deliver.explaining.documents import Importance, Ranking
from pasca.deliver.model import Model
from pasca.deliver.scene import Scene, around
from pasca.graph.blocks import Block
from pasca.graph.graph import Graph

_LEAST_NODES, _SEEDS, _SAMPLE_HOPS = 1000, 50, 10


def rank(model: Model, graph: Graph, seconds: float = 20, passes: int = 200) -> Ranking:
    """It scores the graph about `passes` times at most, or a sample that takes about `seconds`."""
    manifest = model.manifest
    if manifest.needs_whole_scene:
        model.require_whole(graph, "Explaining this model")
    groups = causes.feature_groups(manifest) + causes.path_groups(manifest)
    needed = (min(len(groups), passes) + len(manifest.paths) + 3) * manifest.record.latency_ms / 1e3
    scene = _sample(model.scene(graph), seconds / max(needed, 1e-9))
    count, statistics = scene.features.shape[0], model.pipeline.statistics
    usual = model.outputs_on(scene.engine(statistics))
    order, outputs = np.random.default_rng(0).permutation(count), manifest.outputs
    # The share of probability that moves, the mean over a set's classes, or the labels' unit.
    unit = {"classification": len(model.classes) / 2, "regression": outputs.deviation}

    def moved(altered: Scene) -> float:
        change = np.abs(model.outputs_on(altered.engine(statistics)) - usual).mean()
        return float(change) * unit.get(outputs.task, 1)

    def relations() -> Iterator[tuple[str, Scene]]:
        if causes.follows_edges(manifest):
            yield causes.EDGES, scene.with_edges(sp.csr_array((count, count), dtype=np.float32))
        if scene.known:
            yield "known labels of neighbours", causes.without_labels(scene)
        for number, path in enumerate(manifest.paths):
            yield path.name, _shuffled(scene, [Group("", {number: np.arange(path.width)})], order)

    found = causes.most_moving(groups, lambda run: moved(_shuffled(scene, run, order)), passes)
    by_relation = [Importance(name=name, importance=moved(each)) for name, each in relations()]
    return Ranking(
        model=manifest.record.id,
        nodes=count,
        columns=[
            Importance(name=group.name, relation=group.relation, importance=importance)
            for group, importance in found
        ],
        relations=sorted(by_relation, key=lambda each: -each.importance),
        warnings=model.doubts(graph),
    )


def _sample(scene: Scene, share: float) -> Scene:
    """Balls around random nodes, so that most nodes keep some of their neighbours."""
    count, adjacency = scene.features.shape[0], scene.adjacency
    if (wanted := max(_LEAST_NODES, int(min(share, 1) * count))) >= count:
        return scene
    seeds = np.random.default_rng(0).choice(count, _SEEDS if adjacency.nnz else wanted, False)
    return scene.take(around(adjacency, seeds, _SAMPLE_HOPS, wanted, adjacency.nnz))


def _shuffled(scene: Scene, groups: Sequence[Group], order: np.ndarray) -> Scene:
    def mixed(matrix: Matrix, block: Block | None) -> Matrix:
        if not len(own := causes.columns_in(groups, block)):
            return matrix
        is_moved = np.isin(np.arange(matrix.shape[1]), own)
        if isinstance(matrix, np.ndarray):
            return np.where(is_moved, matrix[order], matrix)
        return sp.csr_array(matrix.multiply(~is_moved) + matrix[order].multiply(is_moved))

    blocks = {block: mixed(x, block) for block, x in scene.blocks.items()}
    return replace(scene, features=mixed(scene.features, None), blocks=blocks)
