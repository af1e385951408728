"""Computing a path's columns, leg by leg. No product of two legs is ever formed."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from pasca.errors import InputError
from pasca.graph.arrays import WHOLE, Visibility
from pasca.graph.blocks import BlockSize
from pasca.graph.graph import Graph
from pasca.graph.linked import Moments
from pasca.phrases import shown, some
from pasca.relations.legs import NO_WEIGHTS, Reach, Sight
from pasca.relations.messages import Message, Values
from pasca.relations.path import Path
from pasca.relations.routes import Leg, end_of
from pasca.tables.findings import Findings
from pasca_kernels.runs import run_means, run_statistics

_SLICE_COLUMNS = 64
# Moments that are followed together. An averaged path of one time takes all, to share its far legs.
_BATCH = 2**16
_SCALED_NUMBERS = 2**17
_HELD_LEGS = 4


class _Gathering(NamedTuple):
    """How the moments at the start of a leg average those at its end."""

    bounds: np.ndarray
    far: np.ndarray
    weights: np.ndarray


def moments_of(graph: Graph) -> Moments:
    assert graph.linked is not None
    rows = np.arange(len(graph.ids), dtype=np.int32)
    return graph.moments or Moments(rows, np.full(len(rows), graph.linked.latest_time))


def path_columns(
    graph: Graph,
    paths: Sequence[Path],
    visibility: Visibility = WHOLE,
    empty: Callable[[int, int], np.ndarray] = lambda *shape: np.empty(shape, np.float32),
) -> list[tuple[np.ndarray, BlockSize]]:
    """What a model reads of each path, for every node."""
    graph = with_every_type(graph, paths, Findings())
    follower = Follower(graph, None if visibility == WHOLE else visibility.hidden(graph.split))
    blocks, moments = [empty(len(graph.ids), path.width) for path in paths], moments_of(graph)
    sizes = [follower.write(path, moments, out) for path, out in zip(paths, blocks, strict=True)]
    return list(zip(blocks, sizes, strict=True))


def find_misfits(graph: Graph, paths: Sequence[Path], findings: Findings) -> None:
    """Warn of what a later graph's tables hold that does not suit a model's paths."""
    follower = Follower(with_every_type(graph, paths, findings))
    linked = follower.sight.linked
    for path in paths:
        follower.sight.require(path.route)
    for name, message in {
        end_of(p.route[-1], linked): p.message for p in paths if p.route[-1]
    }.items():
        table = linked.tables[name]
        if not {*message.narrow.columns, *message.wide.columns} <= set(table.encoding.columns):
            message.values(name, table, graph.options, findings)


def with_every_type(graph: Graph, paths: Sequence[Path], findings: Findings) -> Graph:
    """A later graph may have no edge of some type. Its table is then an empty one like the rest."""
    if not (graph.linked and graph.options.edge_type):
        return graph
    tables, wanted = graph.linked.tables, {s.table for p in paths for leg in p.route for s in leg}
    like = next((table for table in tables.values() if table.is_edges), None)
    if like is None or not (absent := sorted(wanted - set(tables))):
        return graph
    findings.warn(f"No edge has the type {some(absent)}, which the model reads.")
    empty = dict.fromkeys(absent, like.take(np.zeros(0, np.int32)))
    return replace(graph, linked=replace(graph.linked, tables={**tables, **empty}))


class Follower:
    """Follows paths through one graph's tables. `hidden` is as in `Sight`."""

    def __init__(
        self, graph: Graph, hidden: np.ndarray | None = None, held_legs: int | None = _HELD_LEGS
    ) -> None:
        if graph.linked is None:
            raise InputError(
                "The model reads linked tables, or directed, typed or dated edges, and this graph "
                "has none: read it with the options or the schema that the model was trained with."
            )
        self.sight = sight = Sight(graph.linked, hidden)
        self._options = graph.options
        self.reach: Callable[[Leg], Reach] = lru_cache(held_legs)(lambda leg: Reach.of(leg, sight))
        self._values: dict[tuple[str, Message], Values] = {}

    def statistics(self, path: Path, moments: Moments, legs: Sequence[Reach] = ()) -> np.ndarray:
        """[moments, the path's width], in the user's units, with NaN where there is nothing.

        `legs` stand in for the route's. They end as it does, and may start later, or elsewhere.
        """
        out = np.empty((len(moments.rows), path.width), np.float32)
        self._fill(path, moments, out, legs)
        return out

    def write(self, path: Path, moments: Moments, out: np.ndarray) -> BlockSize:
        """Fill `out` with what a model reads: the statistics, scaled.

        As with every latency, the time is one thread's, with the sparse matrices built.
        """
        self._fill(path, Moments(moments.rows[:1], moments.times[:1]), out[:1])
        started, step = time.thread_time(), max(1, _SCALED_NUMBERS // out.shape[1])
        work = self._fill(path, moments, out)
        for start in range(0, len(out), step):
            path.scale(out[start : start + step])
        milliseconds = 1e3 * (time.thread_time() - started)
        return BlockSize(width=out.shape[1], work=work + out.size, milliseconds=milliseconds)

    def _fill(
        self, path: Path, moments: Moments, out: np.ndarray, legs: Sequence[Reach] = ()
    ) -> int:
        *outer, last = legs or map(self.reach, path.route)
        if path.is_dated and not self.sight.is_dated(path.route[-1]):
            raise InputError(f"The model needs the times of {shown(path.name)}, which are missing.")
        values, work = self.values_of(path), 0
        is_one_time = not len(out) or moments.times.min() == moments.times.max()
        step = max(1, len(out)) if is_one_time and path.is_averaged else _BATCH
        for start in range(0, len(out), step):
            batch, gatherings = slice(start, start + step), []
            far = Moments(np.asarray(moments.rows[batch]), np.asarray(moments.times[batch]))
            for reach in outer:
                gathering, far = _followed(reach, far, path.most_followed)
                gatherings.append(gathering)
            bounds = last.bounds(*far, list(path.windows.values()))
            column = 0
            for piece in _pieces(path, last, bounds, far.times, values, gatherings[::-1]):
                out[batch, column : column + piece.shape[1]] = piece
                column += piece.shape[1]
            read = int(np.diff(np.maximum.accumulate(bounds[:, [0, -1]].ravel()))[::2].sum())
            work += read * (len(values.series) + path.message.wide_width)
            work += sum(len(each.far) for each in gatherings) * out.shape[1]
        return work

    def values_of(self, path: Path) -> Values:
        linked = self.sight.linked
        name = end_of(path.route[-1], linked)
        if (key := (name, path.message)) not in self._values:
            table = linked.tables[name]
            self._values[key] = path.message.values(name, table, self._options, Findings())
        return self._values[key]


def _followed(reach: Reach, near: Moments, most: int | None) -> tuple[_Gathering, Moments]:
    """The distinct moments that a leg leads to, sorted by row and time."""
    starts, stops = reach.bounds(*near, []).T
    lengths = stops - starts if most is None else np.minimum(stops - starts, most)
    ends = np.cumsum(lengths)
    entries = np.arange(lengths.sum()) + np.repeat(stops - ends, lengths)
    times, turns = np.unique(near.times, return_inverse=True)
    rows = reach.far[entries]
    if len(times) == 1:  # Then no sort is needed.
        is_reached = np.zeros(reach.far_rows, bool)
        is_reached[rows] = True
        keys, places = np.flatnonzero(is_reached), (np.cumsum(is_reached) - 1)[rows]
    else:
        pairs = rows.astype(np.int64) * len(times) + np.repeat(turns, lengths)
        keys, places = np.unique(pairs, return_inverse=True)
    weights = reach.weights[entries] if len(reach.weights) else NO_WEIGHTS
    gathering = _Gathering(np.stack([ends - lengths, ends], 1), places.astype(np.int32), weights)
    return gathering, Moments((keys // len(times)).astype(np.int32), times[keys % len(times)])


def _pieces(
    path: Path,
    last: Reach,
    bounds: np.ndarray,
    until: np.ndarray,
    values: Values,
    gatherings: list[_Gathering],
) -> Iterator[np.ndarray]:
    """The path's columns, a few at a time, from left to right."""

    def averaged(piece: np.ndarray) -> np.ndarray:
        for gathering in gatherings:
            piece = run_means(*gathering, np.ascontiguousarray(piece))
        return piece

    counts = _counts(path, last, bounds, until)
    yield averaged(counts)
    for greatest in np.ascontiguousarray(counts.T) if path.is_averaged else ():
        for gathering in gatherings:
            greatest = run_statistics(*gathering, greatest)[:, -2].copy()
        yield greatest[:, None]
    for series, numbers in zip(path.message.series, values.series, strict=True):
        places = list(path.statistics(series).values())
        yield averaged(run_statistics(bounds, last.far, last.weights, numbers)[:, places])
    for start in range(0, path.message.wide_width, _SLICE_COLUMNS):
        block = values.wide[:, start : start + _SLICE_COLUMNS]
        dense = block.toarray() if isinstance(block, sp.csr_array) else np.ascontiguousarray(block)
        yield averaged(run_means(bounds, last.far, last.weights, dense))


def _counts(path: Path, last: Reach, bounds: np.ndarray, until: np.ndarray) -> np.ndarray:
    starts, stops = bounds[:, 0], bounds[:, -1]
    counts = np.full((len(bounds), len(path.counts)), np.nan, np.float32)
    spans = bounds.shape[1] - 1
    counts[:, :spans] = stops[:, None] - bounds[:, :-1]
    if path.has_distinct:
        counts[:, spans] = last.firsts[stops] - last.firsts[starts]
    some = np.flatnonzero(stops > starts)
    for ages, entries in zip(
        counts.T[spans + path.has_distinct :], (stops - 1, starts), strict=False
    ):
        ages[some] = until[some] - last.times[entries[some]]
    return counts
