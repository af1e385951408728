"""What a model's training tables looked like, so that later ones can be held against them."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Self

import numpy as np
import scipy.sparse as sp
from pydantic import BaseModel, ConfigDict

from pasca.columns.encoding import FeatureEncoding, ScalarEncoder
from pasca.graph.graph import Graph
from pasca.graph.linked import NO_ROW
from pasca.importing.edge_tables import EDGES
from pasca.relations.path import Path
from pasca.tables.findings import Findings
from pasca.tables.names import name_key
from pasca_runtime.encoders import Range

# Stands for the nodes' own table, whatever its name.
OWN = ""
WEIGHT = "weight"
_MOST_PROFILES = 200
_MOST_SAMPLED = 100_000
_CUTS = np.linspace(0, 1, 11)


class Profile(BaseModel):
    """The share of values up to each cut, from the one before, and then the share above all."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    cuts: tuple[float, ...]
    shares: tuple[float, ...]

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        # The outer bins are empty, and take what later lies beyond all of these.
        deciles = np.quantile(values.astype(float), _CUTS, method="lower")
        cuts = np.unique([np.nextafter(deciles[0], -np.inf), *deciles])
        return cls(cuts=cuts.tolist(), shares=_shares(cuts, values).round(4).tolist())

    def stability_index(self, values: np.ndarray) -> float:
        """The population stability index: 0 for the same shares, and rising without bound."""
        # A bin that is empty on one side would count infinitely.
        least = max(1e-3, 0.5 / len(values))
        then, now = np.maximum(np.array([self.shares, _shares(np.array(self.cuts), values)]), least)
        return float((now - then) @ np.log(now / then))


class Reference(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    # Of numbers and dates, by table and column.
    ranges: dict[str, dict[str, Range]]
    columns: dict[str, Profile]
    degrees: dict[str, Profile]

    @classmethod
    def of(cls, graph: Graph, encoding: FeatureEncoding, paths: Sequence[Path]) -> Self:
        ranges: dict[str, dict[str, Range]] = {}
        for table, column, values, _ in _numbers(graph, encoding, paths):
            ranges.setdefault(table, {})[column] = Range(float(values.min()), float(values.max()))
        columns = islice(column_values(graph, encoding, paths), _MOST_PROFILES)
        return cls(
            ranges=ranges,
            columns={name: Profile.of(values) for name, values in columns},
            degrees={name: Profile.of(values) for name, values in degrees_of(graph).items()},
        )

    def check_ranges(
        self, graph: Graph, encoding: FeatureEncoding, paths: Sequence[Path], findings: Findings
    ) -> None:
        for table, column, values, is_date in _numbers(graph, encoding, paths):
            if usual := self.ranges.get(table, {}).get(column):
                usual.check(column, values, findings.warn_of_cells, is_date)


def column_values(
    graph: Graph, encoding: FeatureEncoding, paths: Sequence[Path]
) -> Iterator[tuple[str, np.ndarray]]:
    """A number for each row of each column: its category's place, or the sum of its features."""
    features = _sampled(graph.features_for(encoding))
    features = sp.csc_array(features) if sp.issparse(features) else features
    for encoder, places in zip(encoding.columns, encoding.slices().values(), strict=True):
        weights = np.arange(1.0, encoder.width + 1) ** (encoder.type == "category")
        yield encoder.name, features[:, places] @ weights
    for table, column, values, _ in _numbers(graph, FeatureEncoding(), paths):
        yield f"{table}.{column}", _sampled(values)


def degrees_of(graph: Graph) -> dict[str, np.ndarray]:
    """Each node's neighbours, and the rows that name it by each link, up to its time."""
    degrees = {"neighbours": np.diff(graph.adjacency.indptr)} if graph.adjacency.nnz else {}
    if not (linked := graph.linked):
        return degrees
    size = linked.tables[linked.target].size
    rows, until = graph.moments or (np.arange(size), np.full(size, linked.latest_time))
    times, turns = np.unique(until, return_inverse=True)
    for name, table in linked.tables.items():
        for column, link in table.links.items():
            if link.table == linked.target and not table.undirected:
                # One sorted number for each row's node and the first of the times that sees it.
                seen = 0 if table.times is None else times.searchsorted(table.times)
                keys = link.rows.astype(np.int64) * (len(times) + 1) + seen
                keys, starts = np.sort(keys[link.rows != NO_ROW]), rows * np.int64(len(times) + 1)
                counts = keys.searchsorted(starts + turns, "right") - keys.searchsorted(starts)
                degrees[f"{name} by {column}"] = counts
    return degrees


def _numbers(
    graph: Graph, encoding: FeatureEncoding, paths: Sequence[Path]
) -> Iterator[tuple[str, str, np.ndarray, bool]]:
    """Each column of numbers or dates: its table, its name, its filled cells, and which it is."""
    if graph.weighted and not graph.linked and graph.adjacency.nnz:
        yield EDGES, WEIGHT, graph.adjacency.data, False
    wanted = {OWN: (graph.columns, encoding)}
    for path in paths if (linked := graph.linked) else ():
        name, link, backward = path.route[-1][-1] if path.route[-1] else (OWN, "", True)
        if linked and (table := linked.tables.get(name)) and (backward or link in table.links):
            name = name if backward else table.links[link].table
            if name != linked.target:
                wanted[name] = linked.tables[name].columns, path.message.narrow
    for name, (columns, encoders) in wanted.items():
        by_key = {name_key(column): cells for column, cells in columns.items()}
        for each in encoders.columns:
            cells = by_key.get(name_key(each.name))
            if isinstance(each, ScalarEncoder) and each.type != "boolean" and cells is not None:
                values = each.parse(cells, graph.options).values
                if len(filled := values[~np.isnan(values)]):
                    yield name, each.name, filled, each.type == "date"


def _sampled(rows: np.ndarray | sp.csr_array) -> np.ndarray | sp.csr_array:
    return rows[:: -(-rows.shape[0] // _MOST_SAMPLED)]


def _shares(cuts: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.asarray(np.bincount(cuts.searchsorted(values), minlength=len(cuts) + 1) / len(values))
