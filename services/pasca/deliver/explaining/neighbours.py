"""A node's neighbours, by an edge or by the first leg of a path, and the scene without some."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pasca.deliver.bundle import Manifest
from pasca.deliver.explaining import causes
from pasca.deliver.scene import Scene, without_entries
from pasca.graph.graph import Graph
from pasca.graph.linked import LinkedTables, Moments
from pasca.relations.follow import Follower, moments_of, with_every_type
from pasca.relations.legs import NO_WEIGHTS, Reach, entries_of
from pasca.relations.routes import Leg, end_of, fans_out, name_of
from pasca.tables.findings import Findings


class Neighbour(NamedTuple):
    """A row of a linked table. Without a table, a node."""

    table: str | None
    row: int


class Neighbours:
    """Of `node`. `members` are the rising nodes of the scenes that it is given."""

    def __init__(self, manifest: Manifest, graph: Graph, node: int, members: np.ndarray) -> None:
        self._paths, self._graph, self._members = manifest.paths, graph, members
        self._place = int(members.searchsorted(node))
        # The relations that lead to each.
        self.relations: dict[Neighbour, dict[str, None]] = {}
        # For a first leg: the node's entries alone, and the neighbour that each belongs to.
        self._legs: dict[Leg, tuple[Reach, list[Neighbour]]] = {}
        if manifest.paths:
            self._follower = Follower(with_every_type(graph, self._paths, Findings()), None, None)
            self._time = float(moments_of(graph).times[node])
            for leg in filter(fans_out, dict.fromkeys(path.route[0] for path in self._paths)):
                self._follow(leg, int(moments_of(graph).rows[node]))
        for other in graph.adjacency[[node]].indices if causes.follows_edges(manifest) else ():
            self.relations.setdefault(Neighbour(None, int(other)), {causes.EDGES: None})

    def id_of(self, neighbour: Neighbour) -> str:
        table, row = neighbour
        if table is None or self._graph.linked is None:
            return str(self._graph.ids[row])
        ids = self._graph.linked.tables[table].ids
        return f"row {row + 1} of {table}" if ids is None else str(ids[row])

    def without(self, scene: Scene, gone: Collection[Neighbour]) -> Scene:
        blocks, lost = dict(scene.blocks), set(gone)
        for number, path in enumerate(self._paths):
            if path.route[0] in self._legs:
                first, owners = self._legs[path.route[0]]
                kept = np.array([each not in lost for each in owners], bool)
                legs = [_part_of(first, kept), *map(self._follower.reach, path.route[1:])]
                moment = Moments(np.zeros(1, np.int32), np.array([self._time]))
                path.scale(row := self._follower.statistics(path, moment, legs))
                blocks[number] = blocks[number].copy()
                blocks[number][self._place] = row[0]
        adjacency, own = scene.adjacency, self._place
        is_gone = np.isin(self._members, [each.row for each in gone if each.table is None])
        rows = np.repeat(np.arange(len(is_gone)), np.diff(adjacency.indptr))
        is_cut = ((rows == own) & is_gone[adjacency.indices]) | (
            (adjacency.indices == own) & is_gone[rows]
        )
        scene = replace(scene, blocks=blocks)
        return scene.with_edges(without_entries(adjacency, is_cut)) if is_cut.any() else scene

    def _follow(self, leg: Leg, row: int) -> None:
        sight = self._follower.sight
        linked, found = sight.linked, entries_of(leg, sight)
        own = np.flatnonzero((found.near == row) & (found.times <= self._time))
        own = own[np.argsort(found.times[own], kind="stable")]
        weights = NO_WEIGHTS if found.weights is None else np.asarray(found.weights[own])
        far_rows = linked.tables[end_of(leg, linked)].size
        reach = Reach(np.array([0, len(own)]), found.times[own], found.far[own], weights, far_rows)
        owners = [self._owner(linked, leg, entry) for entry in own.tolist()]
        self._legs[leg] = reach, owners
        for owner in owners:
            self.relations.setdefault(owner, {})[name_of((leg[:1],), linked)] = None

    def _owner(self, linked: LinkedTables, leg: Leg, entry: int) -> Neighbour:
        """An edge belongs to its other end, and any other row to itself."""
        name, link, _ = leg[0]
        table = linked.tables[name]
        is_swapped, row = divmod(entry, table.size)
        if table.is_edges:
            others = [each for each in table.links if (each == link) == bool(is_swapped)]
            if (far := int((end := table.links[others[0]]).rows[row])) >= 0:
                name, row = end.table, far
        nodes = np.flatnonzero(moments_of(self._graph).rows == row)
        is_node = name == linked.target and len(nodes)
        return Neighbour(None, int(nodes[0])) if is_node else Neighbour(name, row)


def _part_of(reach: Reach, kept: np.ndarray) -> Reach:
    weights = reach.weights[kept] if len(reach.weights) else NO_WEIGHTS
    indptr = np.array([0, kept.sum()])
    return Reach(indptr, reach.times[kept], reach.far[kept], weights, reach.far_rows)
