"""A stored graph with a request's rows of nodes and edges added, for one prediction."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse as sp

from pasca.columns.encoding import FeatureEncoding
from pasca.columns.matrix import Matrix, stack, take_rows
from pasca.columns.values import as_text, positions
from pasca.deliver.model import Model
from pasca.deliver.scene import without_nodes
from pasca.graph.graph import NO_SPLIT, Graph
from pasca.importing.filters import filters_on, passing
from pasca.importing.frames import from_frames
from pasca.phrases import counted, some
from pasca.tables.conventions import usual_keys
from pasca.tables.findings import ColumnWarning, Findings
from pasca.tables.names import name_key
from pasca.tables.options import ImportOptions
from pasca.tables.reader import TableReader
from pasca_runtime.errors import FieldError
from pasca_runtime.question import (
    Question,
    Row,
    replaced_rows,
    skipped_neighbours,
    unknown_neighbours,
)

# Most rows of a request have the same names.
_usual_keys = lru_cache(16)(usual_keys)


def with_rows(stored: Graph, question: Question, findings: Findings, model: Model) -> Graph:
    """The graph with these rows, which replace stored ones. `file_order` lists those of `nodes`.

    The result is fit only for scoring: a new node has no part in the split, and of any
    linked tables it has only the merged edges.
    """
    nodes = question.nodes
    added = _imported(stored, nodes, question.edges, findings)
    for doubt in model.doubts(added, is_whole=False) if nodes else ():
        findings.warn(doubt)
    # The import adds each stored node that an edge names, after the nodes that have rows.
    listed, linked = np.split(added.file_order, [len(nodes)])
    places = places_in(stored, added.ids)
    if len(strangers := linked[places[linked] < 0]):
        unknown = some(added.ids.take(strangers))
        if question.unknown_nodes == "error":
            raise unknown_neighbours(unknown)
        is_stranger, before = np.isin(np.arange(len(places)), strangers), added.adjacency.nnz
        added = replace(added, adjacency=without_nodes(added.adjacency, is_stranger))
        skipped = (before - added.adjacency.nnz) // 2
        findings.warn(skipped_neighbours(counted(skipped, "row"), unknown))
        places[strangers] = 0  # They have no edge left, and become no node.
    if len(known := listed[places[listed] >= 0]):
        findings.warn(replaced_rows(counted(len(known), "id"), some(added.ids.take(known))))
    is_new = places < 0
    count = len(stored.ids)
    total = count + int(is_new.sum())
    places[is_new] = np.arange(count, total)

    rows = np.arange(total)
    rows[places[listed]] = count + listed

    def joined(encoding: FeatureEncoding) -> Matrix:
        features = stored.features_for(encoding)
        if not nodes:
            return features
        return take_rows(stack([features, added.features_for(encoding)], axis=0), rows)

    return replace(
        stored,
        ids=pa.concat_arrays([stored.ids, added.ids.filter(is_new).cast(stored.ids.type)]),
        file_order=places[listed].astype(np.int32) if nodes else stored.file_order,
        adjacency=_overlaid(stored.adjacency, added.adjacency.tocoo(), places, total),
        features=joined(stored.encoding),
        encoded={each: joined(each) for each in model.manifest.extras.encodings.values()},
        linked=None,
        moments=None,
        labels=stored.labels.take(np.arange(total), axis=0, mode="clip"),
        split=np.pad(stored.split, (0, total - count), constant_values=NO_SPLIT),
    )


def places_in(graph: Graph, ids: pa.Array) -> np.ndarray:
    """Each id's node, or -1. Only these few ids are hashed, and not all of the graph's."""
    found = np.flatnonzero(positions(graph.ids, ids) >= 0)
    return np.append(found, -1)[positions(ids, graph.ids.take(found))]


def _imported(
    stored: Graph, nodes: Sequence[Row], edges: Sequence[Row], findings: Findings
) -> Graph:
    """The rows alone, read as a file of them would be, under the stored graph's encoders."""
    given = stored.options
    if own := next((table.id for table in stored.report.tables if table.is_target), None):
        given = given.model_copy(update={"id": own})
    ends = {"source": given.source, "target": given.target}
    if stored.weighted:
        is_sum = not isinstance(given.weight, str) or "," in given.weight
        ends["weight"] = "weight" if is_sum else str(given.weight)
    edge_frame = _frame("edges", edges, ends, (), given)[_kept(edges, given, findings)]
    options = ImportOptions(
        id=given.id, unknown_nodes="add", decimal=given.decimal, date_order=given.date_order
    )
    if not nodes:
        return from_frames(None, edge_frame, TableReader(options))
    columns = [encoder.name for encoder in stored.encoding.columns]
    node_frame = _frame("nodes", nodes, {"id": given.id}, columns, given)
    added = from_frames(node_frame, edge_frame, reader := TableReader(options), stored.encoding)
    findings.warnings += [w for w in reader.findings.warnings if isinstance(w, ColumnWarning)]
    return added


def _kept(edges: Sequence[Row], options: ImportOptions, findings: Findings) -> np.ndarray:
    """Which rows pass the stored `keep_edges`. A row without a filter's column passes it."""
    kept = np.ones(len(edges), bool)
    if not options.keep_edges:
        return kept
    keyed = [_keyed(row, "edges", options) for row in edges]
    keys = set().union(*keyed)
    filters, _ = filters_on(
        options.keep_edges, lambda name: name_key(name) if name_key(name) in keys else None
    )
    for key, conditions in filters.items():
        cells = [None if row.get(key) is None else _as_text(row[key]) for row in keyed]
        lacks = np.array([key not in row for row in keyed])
        kept &= lacks | passing(as_text(pa.array(cells, pa.string())), conditions, options)
    if not kept.all():
        findings.warn(
            f"The data set's `keep_edges` ({some(options.keep_edges)}) dropped "
            f"{counted(int((~kept).sum()), 'row')} of `edges`."
        )
    return kept


def _keyed(row: Row, table: str, options: ImportOptions) -> dict[str, Any]:
    """A row's cells by column key, with those such as `src` and `dst` under their usual names."""
    keyed = {name_key(name): cell for name, cell in row.items()}
    cells = list(row.values())
    return {use: cells[at] for at, use in _usual_keys(tuple(row), table, options).items()} | keyed


def _frame(
    table: str,
    rows: Sequence[Row],
    required: dict[str, str],
    features: Sequence[str],
    options: ImportOptions,
) -> pd.DataFrame:
    """`required` maps a usual column name to the stored tables' own. A row may use either."""
    keyed = [_keyed(row, table, options) for row in rows]
    columns: dict[str, list[Any]] = {}
    for usual, own in required.items():
        cells = [row.get(name_key(own), row.get(usual)) for row in keyed]
        for number, cell in enumerate(cells):
            if not isinstance(cell, str | int | float) or not str(cell).strip():
                complaint = "is missing" if cell is None else "should be text or a number"
                raise FieldError([table, number, own], complaint)
        # Ids are text. A weight stays a number, whatever the tables' decimal mark.
        name = own if table == "nodes" else usual
        columns[name] = cells if usual == "weight" else list(map(_as_text, cells))
    for name in features:
        key = name_key(name)
        if not any(key in row for row in keyed):
            raise FieldError([table, 0, name], "is missing: the model needs it, if only as null")
        columns[name] = [row.get(key) for row in keyed]
    return pd.DataFrame(columns, dtype=object)


def _as_text(cell: object) -> str:
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _overlaid(
    stored: sp.csr_array, added: sp.coo_array, places: np.ndarray, nodes: int
) -> sp.csr_array:
    indptr = np.pad(stored.indptr, (0, nodes - stored.shape[0]), mode="edge")
    grown = sp.csr_array((stored.data, stored.indices, indptr), (nodes, nodes))
    ends = (places[added.row].astype(np.int32), places[added.col].astype(np.int32))
    extra = sp.csr_array((added.data, ends), (nodes, nodes))
    return grown - grown.multiply(extra > 0) + extra
