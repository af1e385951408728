"""A trained model, scoring graphs in the caller's own process."""

import os
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse as sp
import torch
from safetensors import SafetensorError

from pasca import gpu
from pasca.columns.matrix import bytes_of
from pasca.deliver.budget import Budget, bytes_to_score_whole
from pasca.deliver.bundle import Manifest, read_bundle
from pasca.deliver.learned_from import parts_of, split_of, split_off
from pasca.deliver.scene import Scene, without_nodes
from pasca.embedding.structure import with_structure
from pasca.errors import InputError, InputWarning
from pasca.graph.blocks import Block
from pasca.graph.graph import TRAIN, VAL, Graph
from pasca.graph.known_labels import known_labels, label_folds, labelled_for
from pasca.importing.as_of import as_of
from pasca.importing.given import given_graph
from pasca.importing.load import read_graph
from pasca.keywords import FILES, TABLES, GraphKeywords, StrPath, Time, lists_keywords
from pasca.phrases import shown, shown_bytes
from pasca.relations.follow import find_misfits, path_columns
from pasca.sgap.blend import AnyPipeline, Blend
from pasca.sgap.features import unit_statistics
from pasca.sgap.memory import MemoryEngine
from pasca.sgap.pipeline import Pipeline
from pasca.tables.findings import Findings
from pasca.tables.options import GraphFiles, ImportOptions
from pasca.tiles.inference import tiled_outputs
from pasca.validation import checked

_BLOCK_ROWS, _BLOCK_NUMBERS = 2**16, 2**20


def load_model(
    path: str | os.PathLike[str],
    device: str | torch.device = "cpu",
    memory: int | str | None = None,
) -> "Model":
    """Open the folder of `pasca export`, or its zip. Raises InputError if it cannot be used."""
    return Model(*read_bundle(Path(path)), device, memory)


class Model:
    """Scores the graph that it was trained on, or any later one with the same feature columns.

    `memory` is what scoring may hold beside the graph. A graph that needs more is scored in tiles.
    """

    def __init__(
        self,
        manifest: Manifest,
        weights: bytes,
        device: str | torch.device = "cpu",
        memory: int | str | None = None,
    ) -> None:
        self.manifest, self._budget = manifest, checked(Budget, {"memory": memory})
        self.pipeline, self.learned_from = _restored(manifest, weights, _usable(device))
        # An engine holds no reference to its Graph, which would keep it here for ever.
        self._engines: WeakKeyDictionary[Graph, MemoryEngine] = WeakKeyDictionary()

    def __repr__(self) -> str:
        predicts = f"classes={len(self.classes)}" if self.classes else self.manifest.predicts.task
        return f"Model({self.manifest.record.description}, {predicts})"

    @property
    def classes(self) -> tuple[str, ...]:
        """The class names, in the order of the probabilities. Regression has none."""
        return self.manifest.classes

    def read(self, files: GraphFiles, overrides: Mapping[str, object]) -> Graph:
        """Read tables as the training tables were read, but for the options in `overrides`."""
        options = checked(ImportOptions, {**dict(self.manifest.options), **overrides})
        return read_graph(files, options, self.manifest.encoding)

    def probabilities(self, graph: Graph) -> np.ndarray:
        """[nodes, classes], in the order of `graph.ids`."""
        if not self.classes:
            raise InputError("This model predicts numbers, not classes: call `predict()`.")
        return self.outputs(graph)

    def outputs(self, graph: Graph) -> np.ndarray:
        """[nodes, the target's outputs], in the order of `graph.ids`. From tiles, a mapped file."""
        if graph in self._engines or self.fits_whole(graph):
            return self.outputs_on(self.engine(graph))
        labelled, memory = self._labelled(graph), self._memory()
        graph = replace(labelled, features=graph.features_for(self.manifest.encoding))
        graph = replace(graph, encoding=self.manifest.encoding)
        structure, paths, extras = (
            self.manifest.structure,
            self.manifest.paths,
            self.manifest.extras,
        )
        return self._calibrated(
            tiled_outputs(self.pipeline, graph, structure, memory, paths, extras)
        )

    def outputs_on(self, engine: MemoryEngine) -> np.ndarray:
        """The same, on the engine of any scene."""
        scores = self.pipeline.outputs(engine)
        return self._calibrated(np.ascontiguousarray(scores.numpy(force=True)))

    def engine(self, graph: Graph) -> MemoryEngine:
        """The engine of the whole graph, which is kept for as long as the graph lives."""
        if graph not in self._engines:
            self._engines[graph] = self.scene(graph).engine(self.pipeline.statistics)
        return self._engines[graph]

    def scene(self, graph: Graph, hidden: np.ndarray | None = None) -> Scene:
        """All that the model reads of a graph, without the edges and rows of `hidden` nodes."""
        read, manifest = self._labelled(graph), self.manifest
        features, adjacency = graph.features_for(manifest.encoding), graph.adjacency
        if hidden is not None:
            adjacency = without_nodes(adjacency, hidden)
        cut = replace(graph, adjacency=adjacency)
        if manifest.structure:
            features = with_structure(features, cut, manifest.structure)
        # Of the nodes that stay, a path sees the hidden ones: that is a small and distant change.
        followed = path_columns(graph, manifest.paths) if manifest.paths else []
        blocks: dict[Block, np.ndarray] = dict(manifest.extras.columns(cut))
        blocks.update(enumerate(block for block, _ in followed))
        known = None
        if manifest.record.reads_labels:
            labels = read.target, read.labels, read.split
            known = known_labels(*labels), label_folds(*labels, np.arange(len(graph.ids)))
        return Scene(features, adjacency, blocks, known)

    def fits_whole(self, graph: Graph) -> bool:
        """Whether scoring it needs no tiles."""
        is_own = graph.encoding == self.manifest.encoding or sp.issparse(graph.features)
        dense = 4 * len(graph.ids) * self.manifest.encoding.width
        features = bytes_of(graph.features) if is_own else dense
        sizes = len(graph.ids), graph.adjacency.nnz, features
        return bytes_to_score_whole(self.manifest, *sizes) <= self._memory()

    def require_whole(self, graph: Graph, purpose: str) -> None:
        """Raise InputError unless it `fits_whole`."""
        if not self.fits_whole(graph):
            raise InputError(
                f"{purpose} needs the whole graph in memory, and {shown_bytes(self._memory())} is "
                "too little: raise `memory`, or use a larger machine."
            )

    def doubts(self, graph: Graph, is_whole: bool = True) -> list[str]:
        """What looks wrong in a graph, or in a few rows for one, by what the model learned from."""
        findings = Findings()
        if is_whole and self.manifest.extras.fastrp and self.learned_from is not None:
            parts = split_of(graph, np.arange(len(graph.ids)), self.learned_from)
            if (share := np.isin(parts, (TRAIN, VAL)).sum() / len(self.learned_from)) < 0.5:
                findings.warn(
                    f"This model knows nodes by their place in the graph (FastRP), and only "
                    f"{share:.0%} of those that it learned from are here. For another graph, or "
                    "other ids, train it again, or search with `structural_features=0`."
                )
        if self.manifest.paths:
            find_misfits(graph, self.manifest.paths, findings)
        if self.manifest.reference:
            self.manifest.reference.check_ranges(
                graph, self.manifest.encoding, self.manifest.paths, findings
            )
        return findings.sentences()

    def _labelled(self, graph: Graph) -> Graph:
        reads_labels = self.manifest.record.reads_labels
        return labelled_for(graph, self.manifest.predicts) if reads_labels else graph

    def _memory(self) -> int:
        return self._budget.on(self.pipeline.statistics.device)

    def _calibrated(self, outputs: np.ndarray) -> np.ndarray:
        """In place, since they may be a mapped file."""
        if calibration := self.manifest.calibration:
            step = max(1, _BLOCK_NUMBERS // outputs.shape[1])
            for start in range(0, len(outputs), step):
                outputs[start : start + step] = calibration.apply(outputs[start : start + step])
        return outputs

    @lists_keywords(FILES, TABLES, defaults=False)
    def predict(
        self,
        graph: Graph | StrPath | None = None,
        *,
        at: Time | None = None,
        with_split: bool = False,
        **options: Unpack[GraphKeywords],
    ) -> pd.DataFrame:
        """A row for each node, in the order of the nodes table.

        The columns are `id` and `prediction`: a class, a number, or classes joined by `|`. Each
        class has its `probability_<class>`, and a single predicted class its `confidence`.
        `graph` is a Graph, a folder of tables, or the name of a public data set. Tables are read as
        they were for training, but for the options given. A graph with times is scored as it was
        `at` a time, by default its latest. `with_split` adds a column `split`.
        """
        graph = as_of(self.graph_of(graph, options), at)
        for doubt in self.doubts(graph):
            warnings.warn(doubt, InputWarning, stacklevel=2)
        more = {"split": parts_of(graph, self.learned_from)} if with_split else {}
        parts = prediction_parts(self.manifest, graph, self.outputs(graph), more)
        return pa.concat_tables(parts).to_pandas()

    def graph_of(self, graph: Graph | StrPath | None, options: Mapping[str, Any]) -> Graph:
        """A Graph as it is, or tables as they were read for training but for these options."""
        return given_graph(graph, options, dict(self.manifest.options), self.manifest.encoding)


def prediction_table(manifest: Manifest, ids: pa.Array, outputs: np.ndarray) -> pa.Table:
    """The rows of `Model.predict` for some nodes. outputs: [nodes, the target's outputs]."""
    found = manifest.predicts.predicted(outputs, manifest.decision)
    columns = {"id": ids, "prediction": found.prediction}
    if found.confidence is not None:
        columns["confidence"] = found.confidence
    if found.probabilities is not None:
        names = (f"probability_{name}" for name in manifest.classes)
        columns |= dict(zip(names, found.probabilities.T, strict=True))
    return pa.table(columns)


def prediction_parts(
    manifest: Manifest, graph: Graph, outputs: np.ndarray, more: Mapping[str, pa.Array] = {}
) -> Iterator[pa.Table]:
    """The table of `Model.predict`, a few rows at a time, and then `more` columns of all nodes."""
    for nodes in row_blocks(graph.file_order, outputs):
        table = prediction_table(manifest, graph.ids.take(nodes), outputs[nodes])
        for name, column in more.items():
            table = table.append_column(name, column.take(nodes))
        yield table


def id_numbers(ids: pa.Array) -> dict[str, pa.Array]:
    """A column of the ids as whole numbers, if that loses nothing of any."""
    with suppress(pa.ArrowInvalid):
        if (numbers := ids.cast(pa.int64())).cast(ids.type).equals(ids):
            return {"id_number": numbers}
    return {}


def row_blocks(nodes: np.ndarray, outputs: np.ndarray) -> Iterator[np.ndarray]:
    """Runs of `nodes`, whose rows of `outputs` are few enough to copy."""
    step = max(1, min(_BLOCK_ROWS, _BLOCK_NUMBERS // outputs.shape[1]))
    return (nodes[start : start + step] for start in range(0, len(nodes), step))


def _restored(
    manifest: Manifest, weights: bytes, device: torch.device
) -> tuple[AnyPipeline, np.ndarray | None]:
    statistics = unit_statistics(manifest.width, device)
    members = [
        Pipeline.untrained(design, manifest.predicts, statistics, 0, manifest.blocks)
        for design in manifest.record.designs
    ]
    factors = [member.factor for member in manifest.record.members]
    pipeline = Blend.of(members, factors) if factors else members[0]
    try:
        weights, learned_from = split_off(weights) if manifest.reference else (weights, None)
        pipeline.load(weights)
    except (SafetensorError, KeyError, RuntimeError):
        raise InputError(
            "The model is damaged (its weights do not fit its description): export it again."
        ) from None
    return pipeline, learned_from


def _usable(name: str | torch.device) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
        if name == "cuda" and (why := gpu.trouble()):
            gpu.note_once(f"torch cannot use GPU 0: {why}. Work runs on the CPU.")
            name = "cpu"
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError):
        device = None
    if device is None or device.type not in ("cpu", "cuda"):
        raise InputError(f"There is no device {shown(name)}: use cpu, cuda or cuda:N.")
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(f"This machine has no GPU {shown(name)} that torch can use: use cpu.")
    if device.type == "cuda" and (why := gpu.trouble(device.index or 0)):
        raise InputError(f"torch cannot use the GPU {shown(name)} ({why}): use cpu.")
    return device
