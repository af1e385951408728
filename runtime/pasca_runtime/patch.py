"""The few nodes that a request touches, and propagation among them.

A snapshot holds every hop of every node. A new edge changes the hops of its two ends, and the rest
of the graph is taken to stay as it was. So within the patch, a node's next hop is

    kept * (its stored hop - what the patch sent it then) + what the patch sends it now,

where `kept` makes up for its new degree. Only what would come back through other nodes is lost.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pasca_runtime.plan import OperatorName
from pasca_runtime.storage import Snapshot, rows_at

_MOST_DENSE = 2**16
_BLOCK_NUMBERS = 2**22


class Sparse:
    """A matrix of few entries, to multiply from the left. A small one is faster dense."""

    def __init__(
        self, rows: np.ndarray, columns: np.ndarray, values: np.ndarray, shape: tuple[int, int]
    ) -> None:
        """No two entries share a place."""
        self._entries, self._rows, self._dense = (rows, columns, values), shape[0], None
        if shape[0] * shape[1] <= _MOST_DENSE:
            self._dense = np.zeros(shape, np.float32)
            self._dense[rows, columns] = values

    def __matmul__(self, x: np.ndarray) -> np.ndarray:
        if self._dense is not None:
            product: np.ndarray = self._dense.dot(x)
            return product
        product = np.zeros((self._rows, x.shape[1]), np.float32)
        step = max(1, _BLOCK_NUMBERS // max(1, x.shape[1]))
        for start in range(0, len(self._entries[0]), step):
            rows, columns, values = (each[start : start + step] for each in self._entries)
            np.add.at(product, rows, x[columns] * values[:, None].astype(np.float32))
        return product


class Operator(NamedTuple):
    """An operator's entries within a patch: as they are now, and `kept` times as they were."""

    now: Sparse
    then: Sparse
    kept: np.ndarray  # [nodes, 1]

    def hops(
        self, stored: np.ndarray, start: np.ndarray, terms: np.ndarray | None = None
    ) -> np.ndarray:
        """[hops, nodes, width], from the stored [nodes, hops, width] and the present hop 0.

        `terms` [hops - 1, nodes, width] are added at each step, as they were to the stored hops.
        """
        nodes, count, width = stored.shape
        sent = (self.then @ stored.reshape(nodes, -1)).reshape(stored.shape)
        hops = np.empty((count, nodes, width), np.float32)
        hops[0], hops[1:] = (
            start,
            (self.kept[:, None] * stored[:, 1:] - sent[:, :-1]).swapaxes(0, 1),
        )
        if terms is not None:
            hops[1:] += (1 - self.kept) * terms
        for step in range(1, count):
            hops[step] += self.now @ hops[step - 1]
        return hops


class Patch:
    """Its nodes are the request's own, which come first, and then those that edges join to them."""

    def __init__(
        self, snapshot: Snapshot, listed: Sequence[int], edges: Iterable[tuple[int, int, float]]
    ) -> None:
        self._snapshot, self._plan = snapshot, (plan := snapshot.plan)
        size, has_edges = plan.tables[plan.target].size, "totals" in snapshot.arrays
        added = list(edges) if has_edges else []
        # A stored node with new features changes all that it sends.
        around = (self._row(node)[0].tolist() for node in listed if has_edges and node < size)
        members = [*listed, *(end for edge in added for end in edge[:2])]
        members += (node for row in around for node in row)
        self.places = {node: place for place, node in enumerate(dict.fromkeys(members))}
        nodes = np.array([*self.places], np.int64)
        # Each node's row in the snapshot, or -1.
        self.stored = np.where(nodes < size, nodes, -1)
        # Whether a node has neighbours outside the patch.
        self._is_border = np.arange(len(nodes)) >= len(listed)
        self._added = added
        self._operators: dict[tuple[OperatorName, bytes], Operator] = {}

    def __len__(self) -> int:
        return len(self.stored)

    def rows(self, name: str) -> np.ndarray:
        """The patch's rows of a stored array, with zeros for new nodes."""
        return self._snapshot.rows(name, self.stored)

    def take(self, array: np.ndarray) -> np.ndarray:
        """The same, of a dense array."""
        return rows_at(array, self.stored)

    @property
    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """The two ends of each edge within the patch, both ways."""
        return self._edges[0], self._edges[1]

    @cached_property
    def degrees(self) -> tuple[np.ndarray, np.ndarray]:
        """How many neighbours each node had, and has."""
        rows, _, then, _, _ = self._edges
        before = self._totals[:, 0]
        return before, before + np.bincount(rows, then == 0, len(self))

    def operator(self, name: OperatorName, shares: np.ndarray | None = None) -> Operator:
        """With `shares`, each row is multiplied by its own, as it was for the stored hops."""
        if (key := (name, b"" if shares is None else shares.tobytes())) not in self._operators:
            self._operators[key] = self._operator(name, shares)
        return self._operators[key]

    def _operator(self, name: OperatorName, shares: np.ndarray | None) -> Operator:
        rows, columns, then, now, _ = self._edges
        if name == "triangle":
            then, now = self._triangles()
        own = np.arange(len(self))
        before = self._totals[:, 2 if name == "triangle" else 1]
        after = before + np.bincount(rows, now - then, len(self))
        if name in ("neighbours", "triangle"):  # A node with no weight keeps its own message.
            loops = before == 0, after <= 0
            kept, before, after = before / (after + loops[1]), before + loops[0], after + loops[1]
        else:  # A self-loop weighs as much as the mean edge.
            loop = np.full(len(self), self._plan.mean_weight)
            loops, before, after = (loop, loop), before + loop, after + loop
            kept = np.sqrt(before / after) if name == "symmetric" else np.ones(len(self))
        kept *= self._is_border
        rows, columns = np.concatenate([rows, own]), np.concatenate([columns, own])

        def entries(weights: np.ndarray, loop: np.ndarray, totals: np.ndarray) -> np.ndarray:
            divisors = totals[columns if name == "aug_na" else rows]
            if name == "symmetric":
                divisors = np.sqrt(divisors * totals[columns])
            values = np.concatenate([weights, loop]) / divisors
            return np.asarray(values if shares is None else values * shares[rows])

        shape = len(self), len(self)
        return Operator(
            Sparse(rows, columns, entries(now, loops[1], after), shape),
            Sparse(rows, columns, entries(then, loops[0], before) * kept[rows], shape),
            (kept if shares is None else kept * (shares > 0)).astype(np.float32)[:, None],
        )

    @cached_property
    def _totals(self) -> np.ndarray:
        """[nodes, 3]: stored neighbours, their weights and their triangles."""
        return self.rows("totals")

    @cached_property
    def _edges(self) -> tuple[np.ndarray, ...]:
        """Rows, columns, weights then and now, and each one's place among the stored, or -1."""
        stored = dict(self._stored_edges())
        weights = self._snapshot.arrays["edges.weights"][[*stored.values()]].tolist()
        then = dict(zip(stored, weights, strict=True))
        now, plan = dict(then), self._plan
        replaced: set[tuple[int, int]] = set()
        for source, target, weight in self._added:
            for pair in (ends := (self.places[source], self.places[target]), ends[::-1]):
                adds = plan.is_linked or pair in replaced
                now[pair] = now.get(pair, 0) * adds + weight if plan.is_weighted else 1.0
                replaced.add(pair)
        table = [(*pair, then.get(pair, 0), w, stored.get(pair, -1)) for pair, w in now.items()]
        rows, columns, old, new, entries = np.array(table, float).reshape(-1, 5).T
        return rows.astype(int), columns.astype(int), old, new, entries.astype(int)

    def _stored_edges(self) -> Iterable[tuple[tuple[int, int], int]]:
        nodes = sorted(node for node in self.stored.tolist() if node >= 0)
        members = np.array(nodes, np.int32)
        for node in nodes:
            row, start = self._row(node)
            # The shorter of the two sorted lists is looked up in the longer.
            if len(row) > len(members):
                at = row.searchsorted(members)
                entries = at[row.take(at, mode="clip") == members]
            else:
                (entries,) = (members.take(members.searchsorted(row), mode="clip") == row).nonzero()
            for entry in entries.tolist():
                yield (self.places[node], self.places[int(row[entry])]), start + entry

    def _row(self, node: int) -> tuple[np.ndarray, int]:
        """A stored node's neighbours, and where they start among all edges."""
        start, stop = self._snapshot.arrays["edges.indptr"][node : node + 2].tolist()
        return self._snapshot.arrays["edges.indices"][start:stop], start

    def _triangles(self) -> tuple[np.ndarray, np.ndarray]:
        """Each edge's count then, and with those that have closed within the patch."""
        rows, columns, then, _, entries = self._edges
        pairs = list(zip(rows.tolist(), columns.tolist(), then.tolist(), strict=True))
        old: list[set[int]] = [set() for _ in range(len(self))]
        new: list[set[int]] = [set() for _ in range(len(self))]
        for row, column, weight in pairs:
            new[row].add(column)
            if weight:
                old[row].add(column)
        closed = [len(new[a] & new[b]) - bool(was) * len(old[a] & old[b]) for a, b, was in pairs]
        before = np.zeros(len(entries))
        before[entries >= 0] = self._snapshot.arrays["edges.triangles"][entries[entries >= 0]]
        return before, before + closed
