"""What a snapshot keeps of a graph's tables: ids, links, and the far parts of a model's paths."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from pasca.columns.encoding import Encoder, SentenceEncoder, VectorEncoder
from pasca.columns.values import as_text
from pasca.deliver.bundle import Manifest
from pasca.deliver.reference import OWN, WEIGHT
from pasca.deliver.snapshot.arrays import Arrays
from pasca.graph.graph import Graph
from pasca.graph.linked import NO_ROW, LinkedTables, Moments
from pasca.importing.edge_tables import EDGES, NODES
from pasca.importing.filters import Condition
from pasca.relations.follow import Follower, moments_of, with_every_type
from pasca.relations.messages import Message
from pasca.relations.path import Path
from pasca.relations.routes import end_of
from pasca.tables.conventions import usual_ends
from pasca.tables.findings import Findings
from pasca_runtime import plan
from pasca_runtime.storage import id_keys


def encoder_fields(encoders: Sequence[Encoder]) -> list[dict[str, Any]]:
    """The runtime has no sentence encoder, and takes its embeddings as vectors."""
    return [
        (
            VectorEncoder(name=e.name, width=e.width) if isinstance(e, SentenceEncoder) else e
        ).model_dump()
        for e in encoders
    ]


def tables_of(manifest: Manifest, graph: Graph) -> dict[str, plan.Table]:
    """The tables to which a request may add rows. A plain graph has its nodes and its edges."""
    options, ranges = graph.options, manifest.reference.ranges if manifest.reference else {}
    is_sum = not isinstance(options.weight, str) or "," in options.weight
    weight, parts = str(options.weight), tuple[str, ...]()
    if is_sum:
        given = [options.weight] if isinstance(options.weight, str) else options.weight
        weight, parts = WEIGHT, tuple(name.strip() for each in given for name in each.split(","))
    ends = dict(zip(("source", "target"), usual_ends(options), strict=True))
    if not (linked := graph.linked):
        links = dict.fromkeys(ends, NODES)
        return {
            NODES: plan.Table(size=len(graph.ids), id=options.id, ranges=ranges.get(OWN, {})),
            EDGES: plan.Table(
                size=0,
                links=links,
                aliases=ends,
                weight=weight if graph.weighted else None,
                weight_parts=parts,
                ranges=ranges.get(EDGES, {}),
            ),
        }
    reports, tables = {each.name: each for each in graph.report.tables}, {}
    to_target = [
        name
        for name, table in linked.tables.items()
        if table.is_edges and any(link.table == linked.target for link in table.links.values())
    ]
    for name, table in linked.tables.items():
        # A type of edge that this graph lacks is like the others.
        report = reports.get(name) or next(each for each in reports.values() if each.is_edges)
        links, is_target = {n: link.table for n, link in table.links.items()}, name == linked.target
        aliases = ends if options.describes_edges and links else {}
        if to_target == [name] and len(links) == 2 and not aliases:
            own_first = sorted(links, key=lambda link: links[link] != linked.target)
            aliases = dict(zip(own_first, [("source",), ("target",)], strict=True))
        named = (column.name for column in report.columns if column.read_as == "weight")
        tables[name] = plan.Table(
            size=len(graph.ids) if is_target else table.size,
            id=report.id,
            links=links,
            aliases=aliases,
            time=report.time,
            weight=None if table.weights is None else next(named, weight),
            weight_parts=parts,
            undirected=table.undirected,
            ranges=ranges.get(OWN if is_target else name, {}),
        )
    return tables


class Tables:
    """Writes those arrays of a graph, without the rows that name `hidden` nodes."""

    def __init__(
        self, manifest: Manifest, graph: Graph, arrays: Arrays, hidden: np.ndarray | None
    ) -> None:
        self._manifest, self._arrays, self._hidden = manifest, arrays, hidden
        self._graph = with_every_type(graph, manifest.paths, Findings())
        self._tables = tables_of(manifest, self._graph)
        self._target = graph.linked.target if graph.linked else NODES

    def write(self) -> dict[str, Any]:
        graph, linked, options = self._graph, self._graph.linked, self._graph.options
        self._write_ids()
        conditions = (Condition.parse(item, lambda name: None) for item in options.keep_edges)
        fields: dict[str, Any] = {
            "tables": self._tables,
            "target": self._target,
            "edge_type": options.edge_type,
            "keep_edges": [vars(each) for each in conditions],
            "is_linked": linked is not None,
            "is_weighted": graph.weighted,
            "decimal": options.decimal,
            "date_order": options.date_order,
        }
        if linked:
            fields |= {"clock": linked.clock, "time": time_of(graph)}
        return fields | (self._write_paths(linked) if linked and self._manifest.paths else {})

    def _write_ids(self) -> None:
        graph = self._graph
        text = graph.ids.cast(pa.large_string())
        _, offsets, characters = pa.concat_arrays([text]).buffers()
        self._arrays.put("ids.starts", np.frombuffer(offsets, np.int64, len(text) + 1))
        self._arrays.put("ids.text", np.frombuffer(characters, np.uint8))
        self._arrays.put("order", np.asarray(graph.file_order))
        for number, (name, table) in enumerate(self._tables.items()):
            if table.id:
                ids = graph.linked.tables[name].ids if graph.linked else None
                ids = graph.ids if name == self._target else as_text(ids)
                keys = id_keys(ids.fill_null("").to_pylist())
                order = np.argsort(keys).astype(np.int32)
                self._arrays.put(f"table{number}.keys", keys[order])
                self._arrays.put(f"table{number}.key_rows", order)

    def _write_paths(self, linked: LinkedTables) -> dict[str, Any]:
        rows, hidden = moments_of(self._graph).rows, None
        if self._hidden is not None:
            hidden = np.isin(np.arange(linked.tables[linked.target].size), rows[self._hidden])
        follower = Follower(self._graph, hidden)
        # The runtime numbers the target's rows as nodes.
        nodes = np.full(linked.tables[linked.target].size + 1, NO_ROW, np.int32)
        nodes[rows] = np.arange(len(rows))
        named = {to for table in self._tables.values() for to in table.links.values()}
        for number, (name, table) in enumerate(linked.tables.items()):
            if name in named:  # No request can reach the stored rows of any other.
                kept = self._rows_of(name)
                self._arrays.put(f"table{number}.since", follower.sight.since(name)[kept])
                for place, link in enumerate(table.links.values()):
                    far = nodes[link.rows] if link.table == linked.target else link.rows
                    self._arrays.put(f"table{number}.link{place}", np.asarray(far)[kept])
        messages: dict[tuple[str, Message], int] = {}
        paths = []
        for number, path in enumerate(self._manifest.paths):
            key = end_of(path.route[-1], linked), path.message
            message = messages.setdefault(key, len(messages))
            if key[0] in named and f"message{message}.series" not in self._arrays.written:
                values, kept = follower.values_of(path), self._rows_of(key[0])
                series = np.array(values.series, np.float32).reshape(-1, values.wide.shape[0])
                self._arrays.put(f"message{message}.series", series.T[kept])
                self._arrays.put(f"message{message}.wide", values.wide[kept])
            self._write_legs(number, path, follower)
            paths.append(_plan_of(path, message))
        return {"paths": paths, "messages": [self._message(*key) for key in messages]}

    def _write_legs(self, number: int, path: Path, follower: Follower) -> None:
        """From each row where a later leg starts: its weight of entries, and the statistics."""
        self._arrays.put(f"path{number}.scales", np.array([path.centres, path.spreads], np.float32))
        for depth in range(1, len(path.route)):
            rows = self._rows_of(end_of(path.route[depth - 1], follower.sight.linked))
            moments = Moments(rows, np.full(len(rows), time_of(self._graph)))
            legs = [follower.reach(leg) for leg in path.route[depth:]]
            starts, stops = legs[0].bounds(*moments, []).T
            if path.most_followed is not None:
                starts = np.maximum(starts, stops - path.most_followed)
            weights = legs[0].weights if len(legs[0].weights) else np.ones(len(legs[0].far))
            masses = np.append(0, weights.cumsum(dtype=float))
            stored = self._arrays.empty(f"path{number}.leg{depth}", len(rows), 1 + path.width)
            stored[:, 0] = masses[stops] - masses[starts]
            stored[:, 1:] = follower.statistics(path, moments, legs)

    def _rows_of(self, table: str) -> np.ndarray:
        if table == self._target:
            return np.asarray(moments_of(self._graph).rows)
        return np.arange(self._tables[table].size, dtype=np.int32)

    def _message(self, table: str, message: Message) -> dict[str, Any]:
        wide = encoder_fields(message.wide.columns)
        if message.ids:
            wide = [{"name": self._tables[table].id, "type": "category", "levels": message.ids}]
        return {
            "table": table,
            "narrow": encoder_fields(message.narrow.columns),
            "marked": message.marked,
            "wide": wide,
            "wide_width": message.wide_width,
        }


def time_of(graph: Graph) -> float:
    """As of when a graph is seen. Where each node has a time of its own, the latest."""
    return float(moments_of(graph).times.max())


def _plan_of(path: Path, message: int) -> plan.Path:
    return plan.Path(
        route=path.route,
        message=message,
        windows=tuple(path.windows.values()),
        most_followed=path.most_followed,
        has_distinct=path.has_distinct,
        ages=sum(name.startswith("age") for name in path.counts),
        is_averaged=path.is_averaged,
        statistics=[tuple(path.statistics(each).values()) for each in path.message.series],
    )
