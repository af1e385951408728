"""The extras of a job or a model: which suit a graph, and their columns on any later one."""

import time
from collections.abc import Collection, Iterator
from typing import Self

import numpy as np
import scipy.sparse as sp
from pydantic import BaseModel, ConfigDict

from pasca.columns.encoding import BlankEncoder, FeatureEncoding, ScalarEncoder
from pasca.embedding.recipe import Recipe
from pasca.extras.codes import fit_codes, held_out, many_valued
from pasca.graph.blocks import EXTRAS, Block, BlockSize, Extra
from pasca.graph.graph import Graph

_FASTRP = Recipe.structural(32)
# The server embeds the whole graph in its own memory.
_MOST_EMBEDDED_NODES, _MOST_EMBEDDED_EDGES = 2**19, 2**24


def extras_for(graph: Graph) -> tuple[Extra, ...]:
    """Those that would tell something of this graph."""
    edges = graph.adjacency.nnz
    suits = {
        "blanks": bool(_with_blanks(graph)),
        "codes": bool(many_valued(graph)),
        "fastrp": 0 < edges <= _MOST_EMBEDDED_EDGES and len(graph.ids) <= _MOST_EMBEDDED_NODES,
    }
    return tuple(name for name in EXTRAS if suits[name])


class Extras(BaseModel):
    """Bundles store one, so a new field needs a default that keeps the old meaning."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    blanks: FeatureEncoding | None = None
    codes: FeatureEncoding | None = None
    fastrp: Recipe | None = None

    @classmethod
    def fitted(cls, graph: Graph, wanted: Collection[Extra]) -> Self:
        marks = [BlankEncoder(name=each.name, values=each) for each in _with_blanks(graph)]
        return cls(
            blanks=FeatureEncoding(columns=marks) if "blanks" in wanted else None,
            codes=fit_codes(graph) if "codes" in wanted else None,
            fastrp=_FASTRP if "fastrp" in wanted else None,
        )

    @property
    def encodings(self) -> dict[Extra, FeatureEncoding]:
        """Those that are made from a node's own cells."""
        named: dict[Extra, FeatureEncoding | None] = {"blanks": self.blanks, "codes": self.codes}
        return {name: encoding for name, encoding in named.items() if encoding}

    @property
    def widths(self) -> dict[Extra, int]:
        widths = {name: encoding.width for name, encoding in self.encodings.items()}
        return widths | {"fastrp": self.fastrp.dimension} if self.fastrp else widths

    def columns(self, graph: Graph) -> Iterator[tuple[Extra, np.ndarray]]:
        for name, encoding in self.encodings.items():
            block = graph.features_for(encoding)
            yield name, block.toarray() if isinstance(block, sp.csr_array) else block
        if self.fastrp:
            from pasca.embedding.fastrp import embed  # This imports torch.

            yield "fastrp", embed(graph, self.fastrp)

    def for_training(self, graph: Graph) -> dict[Block, tuple[np.ndarray, BlockSize]]:
        """Encoding cells is no part of a model's latency, and embedding the graph is."""
        made: dict[Block, np.ndarray] = dict(self.columns(graph))
        if self.codes:
            made["held_out_codes"] = held_out(graph, self.codes, made["codes"])
        sizes = {block: BlockSize(width=x.shape[1]) for block, x in made.items()}
        if self.fastrp:
            sizes["fastrp"] = _timed(graph, self.fastrp)
        return {block: (made[block], sizes[block]) for block in made}


def _with_blanks(graph: Graph) -> list[ScalarEncoder]:
    """A blank category already sets no feature, but a blank number looks like the mean."""
    names = {column.name for column in graph.report.columns if column.blanks}
    return [e for e in graph.encoding.columns if isinstance(e, ScalarEncoder) and e.name in names]


def _timed(graph: Graph, recipe: Recipe) -> BlockSize:
    """On one thread, as every latency is."""
    from pasca.embedding.fastrp import embed
    from pasca_kernels.threads import one_thread

    with one_thread():
        started = time.thread_time()
        embed(graph, recipe)
        milliseconds = 1e3 * (time.thread_time() - started)
    work = recipe.powers * recipe.dimension * int(graph.adjacency.nnz)
    return BlockSize(width=recipe.dimension, work=work, milliseconds=milliseconds)
