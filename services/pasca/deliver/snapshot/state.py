"""A model's stages as the runtime's steps, with every node's state after each sparse product."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from pasca.deliver.bundle import Manifest
from pasca.deliver.model import Model
from pasca.deliver.scene import Scene
from pasca.deliver.snapshot.arrays import Arrays
from pasca.errors import InputError
from pasca.sgap.aggregators import HOPS, hops_from_powers
from pasca.sgap.correction import corrected, spreading
from pasca.sgap.heads.forest import Forest
from pasca.sgap.heads.network import Network
from pasca.sgap.heads.ramps import RampedNetwork
from pasca.sgap.inputs.blocks import Ready
from pasca.sgap.inputs.columns import OwnColumns
from pasca.sgap.inputs.hops import PooledHops
from pasca.sgap.inputs.labels import NeighbourLabels
from pasca.sgap.inputs.neighbourhood import Degree, NeighbourStatistics
from pasca.sgap.inputs.pooling import Maximum
from pasca.sgap.memory import MemoryEngine, Tensors
from pasca.sgap.operators import edge_triangles
from pasca.sgap.pipeline import Pipeline
from pasca.sgap.stages import input_of, operators_of
from pasca_runtime import plan
from pasca_runtime.stages import member_prefix

# Any other input or head works everywhere but in a snapshot.
_SERVED = (
    *(OwnColumns, PooledHops, Degree, NeighbourStatistics, NeighbourLabels, Ready),
    *(Network, RampedNetwork, Forest),
)


def write_state(model: Model, scene: Scene, arrays: Arrays) -> dict[str, Any]:
    """Write what the runtime needs of a model on one scene, and give those fields of its plan."""
    engine, manifest = scene.engine(model.pipeline.statistics), model.manifest
    factors = [member.factor for member in manifest.record.members] or [1.0]
    first, *others = (
        _State(member, scene, engine, arrays.under(member_prefix(number))).write(factor)
        for number, (member, factor) in enumerate(zip(model.pipeline.members, factors, strict=True))
    )
    arrays.put("features", scene.features)
    arrays.put("outputs", model.outputs_on(engine))
    for name in manifest.extras.widths:
        arrays.put(name, scene.blocks[name])
    return dict(first) | {"others": others, "mean_weight": _edges(manifest, scene, arrays)}


def _edges(manifest: Manifest, scene: Scene, arrays: Arrays) -> float:
    used = operators_of(manifest.record.designs)
    if not (used or manifest.structure or manifest.extras.fastrp):
        return 1.0
    adjacency = triangles = scene.adjacency
    if "triangle" in used:
        triangles = edge_triangles(adjacency, np.zeros(adjacency.nnz, np.float32))
        arrays.put("edges.triangles", triangles.data)
    arrays.put("edges.indptr", adjacency.indptr.astype(np.int64))
    arrays.put("edges.indices", adjacency.indices.astype(np.int32, copy=False))
    arrays.put("edges.weights", adjacency.data)
    totals = [each @ np.ones(adjacency.shape[0]) for each in (adjacency, triangles)]
    arrays.put("totals", np.stack([np.diff(adjacency.indptr), *totals], axis=1))
    return float(adjacency.data.mean(dtype=float)) if adjacency.nnz else 1.0


class _State:
    """Of a single model, or of one member of a blend."""

    def __init__(
        self, pipeline: Pipeline, scene: Scene, engine: MemoryEngine, arrays: Arrays
    ) -> None:
        self._pipeline, self._design = pipeline, pipeline.design
        self._scene, self._engine, self._arrays = scene, engine, arrays
        self._nodes, self._width = scene.features.shape
        self._weights = {n: _array(w) for n, w in pipeline.predictor.arrays().items()}

    @torch.no_grad()
    def write(self, factor: float) -> plan.Steps:
        chosen, arrays = self._design.architecture, self._arrays
        for stage in (*input_of(self._design).parts, self._pipeline.predictor):
            if not isinstance(stage, _SERVED):
                raise InputError(
                    f"The runtime has no step for this model's {type(stage).__name__}."
                )
        arrays.put("statistics", _array(self._pipeline.statistics))
        inputs = [self._hops(), *self._neighbourhood(), *self._labels()]
        for name, weight in self._weights.items():
            arrays.put(name, weight)
        return plan.Steps(
            scaling=self._design.settings.feature_scaling,
            inputs=[*inputs, *(plan.Extra(name=name) for name in chosen.extras)],
            path_count=chosen.paths,
            layers=chosen.transform_steps * (chosen.head != "trees"),
            is_residual=chosen.head == "residual",
            correction=chosen.correction,
            smoothing=self._smoothing(),
            factor=factor,
        )

    def _hops(self) -> plan.Powers | plan.Horner:
        """A network's first layer is applied before the hops, wherever that makes them narrower."""
        first, layer = input_of(self._design).parts[0], self._pipeline.predictor.first_layer
        features = self._engine.features(self._design.settings.feature_scaling)
        is_narrower = layer is not None and layer.weight.shape[1] < self._width
        if not isinstance(first, PooledHops):
            if layer and is_narrower:
                self._project(layer.weight[: self._width], self._width)
            return plan.Powers(operator=None)

        (name, restart), steps, pooling = HOPS[first.aggregator], first.steps, first.pooling
        operator, identity = self._engine.operator(name), torch.eye(steps + 1)[:, None]
        is_maximum = isinstance(pooling, Maximum)
        mixing = torch.from_numpy(hops_from_powers(restart, steps)).float()
        if not is_maximum:  # What the pooling makes of each power alone.
            mixing = torch.cat([part.clone() for part in first.assembled([*identity], Tensors())])
        if layer and is_narrower and pooling.keeps_hops:
            rows = (steps + 1) * self._width
            blocks = layer.weight[:rows].unflatten(0, (steps + 1, -1))
            blocks = (mixing.T.to(blocks) @ blocks.flatten(1)).view_as(blocks).flip(0)
            self._project(torch.cat([*blocks], dim=1), rows)
            stored, total = (
                self._arrays.empty("hops", self._nodes, steps + 1, blocks.shape[2]),
                None,
            )
            for step, block in enumerate(blocks):
                term = features.project(block)
                total = term if total is None else operator.times(total, plus=term)
                stored[:, step] = _array(total)
            return plan.Horner(operator=name)

        self._arrays.put("hops.mixing", mixing.numpy())
        if layer and (pooling.is_gated or (is_narrower and not is_maximum)):
            weight = layer.weight[: self._width]
            weight = weight if layer.gate is None else torch.cat([weight, layer.gate[:, None]], 1)
            self._project(weight, self._width)
            self._store("hops", operator.hops(features.project(weight), steps), steps + 1)
        else:
            stored = self._arrays.empty("hops", self._nodes, steps + 1, self._width)
            for columns, powers in first.sources(self._engine):
                for step, power in enumerate(powers):
                    stored[:, step, columns] = _array(power)
        kind = "max" if is_maximum else "gated" if pooling.is_gated else "side_by_side"
        return plan.Powers(operator=name, pooling=kind)

    def _project(self, weight: Tensor, rows: int) -> None:
        """Take this many rows out of the first layer, which then passes their product on."""
        first = self._weights["weights.0"]
        identity = np.eye(first.shape[1], dtype=np.float32)
        self._weights["weights.0"] = np.concatenate([identity, first[rows:]])
        self._arrays.put("hops.projection", _array(weight))
        if sp.issparse(self._scene.features):
            mean, deviation = self._pipeline.statistics
            is_centred = self._design.settings.feature_scaling == "standard"
            self._arrays.put("hops.shift", _array((mean / deviation * is_centred) @ weight))

    def _neighbourhood(self) -> Iterator[plan.Neighbourhood]:
        if (statistics := self._design.architecture.statistics) == "none":
            return
        if statistics != "degree":
            stored = self._arrays.empty("summary", self._nodes, 5, self._width)
            features = self._engine.features(self._design.settings.feature_scaling)
            for columns, x in features.column_slices():
                for place, each in enumerate([x, *self._engine.operator("neighbours").summary(x)]):
                    stored[:, place, columns] = _array(each)
        yield plan.Neighbourhood(statistics=statistics)

    def _labels(self) -> Iterator[plan.Labels]:
        if self._design.architecture.reads_labels and (known := self._scene.known):
            self._arrays.put("is_known", known[1][:, 0] > 0)
        if steps := self._design.architecture.label_steps:
            labels = self._engine.known_labels().labels
            self._store(
                "labels", self._engine.operator("neighbours").hops(labels, steps), steps + 1
            )
            yield plan.Labels()

    def _smoothing(self) -> plan.OperatorName | None:
        chosen, engine, target = self._design.architecture, self._engine, self._pipeline.target
        soft = self._pipeline.of_head(engine)
        self._arrays.put("soft", _array(soft))
        if chosen.correction:
            steps = [each.clone() for each in spreading(engine, target, soft, chosen.correction)]
            self._store("errors", steps, len(steps))
            soft = corrected(engine, target, soft, chosen.correction)
        if not (count := chosen.post_steps):
            return None
        name, restart = HOPS[chosen.post_aggregator]
        self._store("smoothing", engine.operator(name).hops(soft, count), count + 1)
        weights = hops_from_powers(restart, count)[-1].astype(np.float32)
        self._arrays.put("smoothing.weights", weights)
        return name

    def _store(self, name: str, hops: Iterable[Tensor], count: int) -> None:
        """As [nodes, hops, width], so that a node's state lies together on the disk."""
        for step, hop in enumerate(hops):
            if not step:
                stored = self._arrays.empty(name, self._nodes, count, hop.shape[1])
            stored[:, step] = _array(hop)


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.numpy(force=True)
