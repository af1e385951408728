"""A model's outputs within a memory budget, from one process that keeps its tiles in `TMPDIR`."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from pasca.embedding.recipe import Recipe
from pasca.errors import InputError, NoRoomError
from pasca.extras.fitted import Extras
from pasca.graph.arrays import ORDER, GraphReader
from pasca.graph.blocks import Block, BlockSize
from pasca.graph.graph import Graph
from pasca.phrases import shown_bytes
from pasca.relations.path import Path as LinkPath
from pasca.sgap.blend import AnyPipeline
from pasca.sgap.footprint import ENTRY_BYTES
from pasca.store.files import FileStore
from pasca.tiles.embedding import embedded
from pasca.tiles.engine import TileEngine
from pasca.tiles.graph import TiledGraph
from pasca.tiles.layout import least_memory
from pasca.tiles.scheduler import BYTES_PER_NUMBER, Tiles
from pasca.tiles.scratch import scratch_vector
from pasca.tiles.source import GraphArrays
from pasca_kernels.panels import MAX_PANEL

# What a server holds for its workers: the order both ways, row offsets, and an embedding's start.
_SOURCE_NODE_BYTES = 32
_DISK_SHARE = 0.9
# Hops of labels with their sums, or errors as they spread.
_LABEL_COPIES = 12


def least_to_score(nodes: int) -> int:
    return least_memory(nodes) + _SOURCE_NODE_BYTES * nodes


def tiled_outputs(
    model: AnyPipeline,
    graph: Graph,
    structure: Recipe | None,
    memory: int,
    paths: Sequence[LinkPath] = (),
    extras: Extras | None = None,
) -> np.ndarray:
    """[nodes, the target's outputs], in a mapped file. `structure` follows the graph's features."""
    nodes, target = len(graph.ids), model.target
    if memory < (least := least_to_score(nodes)):
        raise InputError(
            f"Scoring {nodes:,} nodes needs at least {shown_bytes(least)} of memory, and there is "
            f"{shown_bytes(memory)}: raise `memory`."
        )
    memory -= _SOURCE_NODE_BYTES * nodes
    source = GraphArrays(graph)
    ready = _extra_blocks(graph, source, extras, memory) if extras else {}
    if structure:
        graph = replace(graph, features=_with_structure(graph, source, structure, memory))
    source = GraphArrays(graph, None, source.local_order, paths, lambda _: ready)
    outputs = scratch_vector(nodes * target.outputs, "predictions").reshape(nodes, -1)
    designs, features_width = [each.design for each in model.members], source.outline.features
    hidden = max(design.settings.hidden_size for design in designs)
    widths = [size.width for size in source.outline.blocks.values()]
    widest = max(features_width, target.soft_width, *widths)
    # What is pooled, and then a matrix with two of its hops and their sum at each later stage.
    held = features_width + 4 * (min(features_width, MAX_PANEL) + hidden + target.soft_width)
    held += max(design.architecture.pre_steps for design in designs) + 1 + sum(widths)
    held += _LABEL_COPIES * (target.outputs + 1) * any(d.architecture.reads_labels for d in designs)
    held += 2 * target.outputs * (len(designs) - 1)
    with _tiles(source, memory, widest, held, str(model.statistics.device)) as tiles:
        result = model.outputs(TileEngine(TiledGraph(tiles), model.statistics, "model"))
        with tiles.completed([result]):
            tiles.release()
            for rows in tiles.layout.batches(BYTES_PER_NUMBER * result.width):
                outputs[source.read(str(ORDER), rows)] = result.read(rows)
    return outputs


def _extra_blocks(
    graph: Graph, source: GraphArrays, extras: Extras, memory: int
) -> dict[Block, tuple[np.ndarray, BlockSize]]:
    blocks = dict(extras.model_copy(update={"fastrp": None}).columns(graph))
    if extras.fastrp:
        bare = replace(graph, features=np.zeros((len(graph.ids), 0), np.float32))
        blocks["fastrp"] = _with_structure(bare, source, extras.fastrp, memory)
    return {block: (x, BlockSize(width=x.shape[1])) for block, x in blocks.items()}


def _with_structure(graph: Graph, source: GraphArrays, recipe: Recipe, memory: int) -> np.ndarray:
    """As `with_structure`, but dense and in a mapped file."""
    (nodes, own), width = graph.features.shape, recipe.dimension
    joined = scratch_vector(nodes * (own + width), "structural features").reshape(nodes, -1)
    source.add_start(recipe)
    with _tiles(source, memory, width, (recipe.powers + 1) * width, "cpu") as tiles:
        for rows, block in embedded(tiles, recipe, slice(0, nodes)):
            joined[source.read(str(ORDER), rows), own:] = block
        for rows in tiles.layout.batches(BYTES_PER_NUMBER * (own + 1)):
            block = graph.features[rows]
            joined[rows, :own] = block.toarray() if isinstance(block, sp.csr_array) else block
    return joined


@contextmanager
def _tiles(
    source: GraphArrays, memory: int, width: int, held_columns: int, device: str
) -> Iterator[Tiles]:
    """In a store of their own, with room for two operators and for this many columns."""
    graph, reader = source.outline, GraphReader(source.read, is_local=True)
    with tempfile.TemporaryDirectory(prefix="pasca-tiles-") as folder:
        store = FileStore(Path(folder), 0)
        with Tiles(store, "", reader, memory, width, device=device) as tiles:
            # For each band, a row has an offset in a cell and may have a place in a halo.
            operator = ENTRY_BYTES * (graph.edges + graph.nodes * (1 + len(tiles.layout.bands)))
            wanted = 2 * operator + 4 * graph.nodes * held_columns
            store.limit_bytes = min(wanted, int(_DISK_SHARE * shutil.disk_usage(folder).free))
            try:
                yield tiles
            except NoRoomError:
                raise NoRoomError(
                    f"Scoring in tiles needs about {shown_bytes(wanted)} of disk in "
                    f"{tempfile.gettempdir()}: free some, or point TMPDIR at a larger disk."
                ) from None
