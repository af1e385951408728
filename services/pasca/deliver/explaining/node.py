"""Why one node got its prediction: the model scores it again, without one cause at a time."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from pasca.columns.lists import is_list
from pasca.columns.values import as_text, positions
from pasca.deliver.explaining import causes
from pasca.deliver.explaining.causes import Group
from pasca.deliver.explaining.documents import Cause, NodeExplanation
from pasca.deliver.explaining.neighbours import Neighbours
from pasca.deliver.model import Model
from pasca.deliver.scene import Scene, around
from pasca.errors import NotFoundError
from pasca.graph.graph import Graph
from pasca.phrases import shown
from pasca.tables.names import name_key
from pasca.targets.classes import Classes

# Each cause takes a pass over the node's surroundings, which are cut down to these.
_MOST_NODES, _MOST_ENTRIES = 12_000, 1_100_000
_PASSES = 90
_MOST_HOPS = 12


def explain_node(model: Model, graph: Graph, node_id: str, top: int) -> NodeExplanation:
    manifest, outputs = model.manifest, model.manifest.outputs
    # Tables may spell a whole number as a float.
    places = positions(as_text(pa.array([node_id, f"{node_id}.0"])), graph.ids)
    if not len(places := places[places >= 0]):
        raise NotFoundError(f"The graph has no node {shown(node_id)}.")
    node = int(places[0])
    if manifest.needs_whole_scene:
        model.require_whole(graph, "Explaining this model")
    row = np.array(model.outputs(graph)[[node]])
    (answer,) = outputs.items([node_id], row)
    # The likeliest of the classes that are predicted, or of all if none is.
    is_predicted = np.ones(1)
    if isinstance(target := manifest.predicts, Classes):
        is_predicted = target.as_outputs(target.chosen(row, manifest.decision))[0]
    place = int((row[0] + 2 * is_predicted).argmax())

    hops = _MOST_HOPS * causes.follows_edges(manifest)
    seeds = np.append(graph.adjacency[[node]].indices if hops else [], node).astype(int)
    members = around(graph.adjacency, seeds, hops, _MOST_NODES, _MOST_ENTRIES)
    whole, own = model.scene(graph), int(members.searchsorted(node))
    scene, statistics = whole.take(members), model.pipeline.statistics
    usual = model.outputs_on(scene.engine(statistics))[own, place]

    def effect(altered: Scene) -> float:
        found = model.outputs_on(altered.engine(statistics))[own, place]
        return float(usual - found) * outputs.deviation

    is_own = np.arange(len(members)) == own
    typical = _Typical(whole)

    def by_column(groups: Sequence[Group], rows: np.ndarray) -> list[tuple[Group, float]]:
        return causes.most_moving(groups, lambda run: effect(typical(scene, run, rows)), _PASSES)

    columns = [
        Cause(name=group.name, value=_cell(graph, group.name, node), effect=moved)
        for group, moved in by_column(_groups(model, scene, np.array([own])), is_own)
    ]
    distant = [
        Cause(name=group.name, relation=group.relation, effect=moved)
        for group, moved in by_column(causes.path_groups(manifest), is_own)
    ]
    if hops:
        groups = _groups(model, scene, scene.adjacency[[own]].indices)
        found = by_column(groups, ~is_own)
        distant += (Cause(name=g.name, relation=causes.EDGES, effect=x) for g, x in found)
    if scene.known:
        moved = effect(causes.without_labels(scene))
        distant.append(Cause(name=graph.options.label, relation=causes.EDGES, effect=moved))
    near = Neighbours(manifest, graph, node, members)
    neighbours = [
        Cause(name=near.id_of(each), relation=", ".join(near.relations[each]), effect=moved)
        for each, moved in causes.most_moving(
            list(near.relations), lambda run: effect(near.without(scene, run)), 2 * _PASSES
        )
    ]
    return NodeExplanation(
        model=manifest.record.id,
        node=node_id,
        prediction=answer["prediction"],
        explained=model.classes[place] if model.classes else None,
        value=row[0, place] if model.classes else answer["prediction"],
        columns=_largest(columns, top),
        neighbour_columns=_largest(distant, top),
        neighbours=_largest(neighbours, top),
        warnings=model.doubts(graph),
    )


def _largest(found: list[Cause], top: int) -> list[Cause]:
    return sorted((each for each in found if each.effect), key=lambda each: -abs(each.effect))[:top]


class _Typical:
    """Gives some rows typical values: a column's mean, or in blocks and sparse data 0."""

    def __init__(self, whole: Scene) -> None:
        features = whole.features
        self._means = features.mean(axis=0) if isinstance(features, np.ndarray) else None

    def __call__(self, scene: Scene, groups: Sequence[Group], rows: np.ndarray) -> Scene:
        features, blocks = scene.features.copy(), dict(scene.blocks)
        for block in blocks:
            if len(columns := causes.columns_in(groups, block)):
                blocks[block] = blocks[block].copy()
                blocks[block][np.ix_(rows, columns)] = 0
        columns = causes.columns_in(groups, None)
        if isinstance(features, sp.csr_array):
            in_rows = np.repeat(rows, np.diff(features.indptr))
            features.data[in_rows & np.isin(features.indices, columns)] = 0
        elif self._means is not None:
            features[np.ix_(rows, columns)] = self._means[columns]
        return replace(scene, features=features, blocks=blocks)


def _groups(model: Model, scene: Scene, rows: np.ndarray) -> list[Group]:
    """The user's columns. Tokens and sparse vectors come apart, into those that these rows have."""
    names = model.manifest.encoding.names()
    groups: list[Group] = []
    kinds = {encoder.name: encoder.type for encoder in model.manifest.encoding.columns}
    is_present = np.asarray(abs(scene.features[rows]).sum(axis=0) > 0)
    for group in causes.feature_groups(model.manifest):
        kind = kinds.get(group.name)
        if kind == "tokens" or (kind == "vector" and sp.issparse(scene.features)):
            present = group.columns[None][is_present[group.columns[None]]]
            groups += (Group(names[column], {None: np.array([column])}) for column in present)
        else:
            groups.append(group)
    return groups


def _cell(graph: Graph, name: str, node: int) -> str | None:
    cells = {name_key(column): cells for column, cells in graph.columns.items()}.get(name_key(name))
    if not isinstance(cells, pa.Array) or is_list(cells):
        return None
    text: str = as_text(cells[node : node + 1])[0].as_py() or "(blank)"
    return text[:80]
