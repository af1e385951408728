"""One model of a snapshot, from its inputs to its smoothed predictions on a patch."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pasca_runtime.additions import Additions
from pasca_runtime.heads import NORM_EPSILON, along_ramps, forest_logits, network_logits
from pasca_runtime.inputs import Inputs
from pasca_runtime.patch import Patch
from pasca_runtime.plan import Extra, Neighbourhood, Steps
from pasca_runtime.storage import Snapshot

_FOREST_NUMBERS = 2**22
_BY_NODE = ("hops", "summary", "labels", "errors", "smoothing")


class Request(NamedTuple):
    """What the members of a blend share of one question."""

    patch: Patch
    added: Additions
    # Those of the request's own nodes: encoded, and along each path by its number.
    features: np.ndarray
    path: Callable[[int], np.ndarray] | None
    # The patch's nodes whose outputs are wanted.
    places: np.ndarray
    # Inputs that no weight has a part in, as the first member to need each has made it.
    shared: dict[object, np.ndarray]


class Stages:
    """The model of this number: the snapshot's only one, or a member of its blend."""

    def __init__(self, snapshot: Snapshot, steps: Steps, number: int) -> None:
        self._snapshot, self._outputs, self.steps = snapshot, snapshot.plan.outputs, steps
        prefix, arrays = member_prefix(number), snapshot.arrays
        self._arrays = {n.removeprefix(prefix): arrays[n] for n in arrays if n.startswith(prefix)}
        self._paths = range(len(snapshot.plan.paths))[: steps.path_count]

    @property
    def numbers_by_node(self) -> int:
        return sum(self._arrays[name][:1].size for name in _BY_NODE if name in self._arrays)

    def outputs(self, request: Request) -> np.ndarray:
        """[the wanted places, the target's outputs], before any calibration."""
        steps, arrays, patch = self.steps, self._arrays, request.patch
        is_fresh = patch.stored < 0 if self._paths else np.ones(len(patch), bool)
        # A node with a known label keeps its answer, which the label has no part in.
        is_known = patch.take(arrays["is_known"]) if "is_known" in arrays else is_fresh & False
        is_fresh &= ~is_known
        if not (steps.correction or steps.smoothing):  # Then no other node's prediction is read.
            is_fresh &= np.bincount(request.places, minlength=len(patch)) > 0
        soft = patch.take(arrays["soft"])
        if is_fresh.any():
            soft[is_fresh] = self._outputs.soft(self._logits(self._inputs(request, is_fresh)))
        if steps.correction:
            errors = patch.take(arrays["errors"])
            spreading = patch.operator("neighbours", steps.correction * ~is_known)
            spread = spreading.hops(errors, errors[:, 0], errors[None, :, 0])[-1]
            soft = self._outputs.bounded(soft + spread)
        if steps.smoothing:
            powers = patch.operator(steps.smoothing).hops(patch.take(arrays["smoothing"]), soft)
            soft = np.tensordot(arrays["smoothing.weights"], powers, 1)
        return self._outputs.normalised(soft[request.places])

    def _inputs(self, request: Request, rows: np.ndarray) -> np.ndarray:
        patch, added, features, path, _, shared = request
        inputs = Inputs(self._snapshot, self.steps, self._arrays, patch, added, features)
        parts = []
        for part in self.steps.inputs:
            key = part, self.steps.scaling
            if key not in shared or not isinstance(part, Neighbourhood | Extra):
                shared[key] = inputs.columns(part)
            parts.append(shared[key][rows])
        parts += (path(number)[rows[: len(features)]] for number in self._paths if path)
        return np.concatenate(parts, axis=1)

    def _logits(self, x: np.ndarray) -> np.ndarray:
        steps, arrays = self.steps, self._arrays
        if "knots" in arrays:
            x = along_ramps(x, arrays["knots"], arrays["slopes"], arrays["start"])
        if steps.layers:
            layers = [(arrays[f"weights.{n}"], arrays[f"biases.{n}"]) for n in range(steps.layers)]
            normalised = _layer_norm if steps.is_residual else None
            return np.asarray(network_logits(x @ layers[0][0], layers, _rectified, normalised))
        forest = arrays["columns"], arrays["thresholds"], arrays["leaves"]
        step = max(1, _FOREST_NUMBERS // forest[2][:, 0].size)
        blocks = (x[start : start + step] for start in range(0, len(x), step))
        sums = np.concatenate([forest_logits(block, *forest, np.arange) for block in blocks])
        return np.asarray(sums + arrays["bias"])


def member_prefix(number: int) -> str:
    """What the names of a model's own arrays start with."""
    return f"member{number}." if number else ""


def _rectified(hidden: np.ndarray, weight: np.ndarray) -> np.ndarray:
    return np.asarray(np.maximum(hidden, 0) @ weight)


def _layer_norm(hidden: np.ndarray) -> np.ndarray:
    centred = hidden - hidden.mean(axis=1, keepdims=True)
    return np.asarray(
        centred / np.sqrt(np.square(centred).mean(axis=1, keepdims=True) + NORM_EPSILON)
    )
