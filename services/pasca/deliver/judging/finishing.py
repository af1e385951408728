"""From the weights that a job left to a bundle: calibrated, and knowing its training tables."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from pasca.deliver import learned_from
from pasca.deliver.bundle import Manifest, weights_checksum
from pasca.deliver.judging.calibration import fit_calibration, with_moved_thresholds
from pasca.deliver.judging.scored import Scored
from pasca.deliver.model import Model
from pasca.deliver.reference import Reference
from pasca.deliver.snapshot.checking import time_new_node
from pasca.graph.graph import TEST, VAL, Graph
from pasca.phrases import counted, shown
from pasca.sgap.records import Assessment, Intervals, NewNode
from pasca_runtime.outputs import Calibration

_RESAMPLES = 200
_FEW_POSITIVES = 20
# Of outputs that are copied. A part with more is sampled.
_MOST_NUMBERS = 2**24


class Finishing:
    """A model as a job left it, on the job's own graph."""

    def __init__(self, manifest: Manifest, weights: bytes, graph: Graph, memory: int) -> None:
        self._manifest, self._weights, self._graph, self._memory = manifest, weights, graph, memory

    def assessment(self) -> Assessment:
        metric, milliseconds = self._manifest.metric, time_new_node(self._model, self._graph)
        val, test = (self.scored(part).interval(metric, _RESAMPLES) for part in (VAL, TEST))
        return Assessment(
            intervals=Intervals(val_score=val, test_score=test),
            calibration=self.calibration(),
            new_node=None if milliseconds is None else NewNode(latency_ms=milliseconds),
            warnings=list(self._doubts()),
        )

    def calibration(self) -> Calibration | None:
        if not self._manifest.classes:
            return None
        validation = self.scored(VAL)
        return fit_calibration(self._manifest, validation.outputs, validation.truth)

    def bundle(self, calibration: Calibration | None) -> tuple[Manifest, bytes]:
        manifest, weights = self._manifest, learned_from.joined(self._weights, self._graph)
        record = with_moved_thresholds(manifest, calibration) if calibration else manifest.record
        changes = {
            "format_version": max(5, manifest.format_version),
            "record": record,
            "calibration": calibration,
            "reference": Reference.of(self._graph, manifest.encoding, manifest.paths),
            "weights_sha256": weights_checksum(weights),
        }
        return manifest.model_copy(update=changes), weights

    def scored(self, part: int) -> Scored:
        nodes = self._graph.rows(part)
        step = max(1, -(-len(nodes) * self._manifest.predicts.outputs // _MOST_NUMBERS))
        return Scored.of(self._manifest, self._graph, self._outputs, nodes[::step])

    @cached_property
    def _model(self) -> Model:
        return Model(self._manifest, self._weights, memory=self._memory)

    @cached_property
    def _outputs(self) -> np.ndarray:
        return self._model.outputs(self._graph)

    def _doubts(self) -> Iterator[str]:
        graph, positive = self._graph, self._manifest.positive
        counts = graph.target.counts(graph.labels[graph.rows(VAL)])
        if positive is not None:
            count = int(counts[graph.classes.index(positive)])
            rare = f"{counted(count, 'node')} of the class {shown(positive)}"
        elif graph.target.task == "multilabel":
            count = int(np.median(counts))
            rare = f"{counted(count, 'node')} of a typical class"
        else:
            count = len(graph.rows(VAL))
            rare = counted(count, "node")
        if count < _FEW_POSITIVES:
            yield (
                f"Validation has only {rare}, so luck has much say in which model is best, and in "
                "any threshold: label more, or give validation a larger share."
            )
