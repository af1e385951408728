"""A head's input for the nodes of a patch: their own features, hops, neighbourhood and labels."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from pasca_runtime.additions import Additions
from pasca_runtime.outputs import sigmoid
from pasca_runtime.patch import Patch
from pasca_runtime.plan import Extra, Horner, Input, Labels, Neighbourhood, Powers, Steps
from pasca_runtime.storage import Snapshot

# The root would magnify the rounding of equal neighbours' variance, so this share is taken off.
VARIANCE_ROUNDING = 1e-4
# A smaller share of known labels is what rounding left of a difference.
_LEAST_SHARE = 1e-7


class Inputs:
    """One model's inputs. `listed` has the encoded features of the patch's first nodes, which the
    request gave, and `arrays` are the model's own.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        steps: Steps,
        arrays: Mapping[str, np.ndarray],
        patch: Patch,
        added: Additions,
        listed: np.ndarray,
    ) -> None:
        self._snapshot, self._plan, self._steps = snapshot, snapshot.plan, steps
        self._arrays, self._patch, self._added, self._listed = arrays, patch, added, listed

    @cached_property
    def _raw(self) -> np.ndarray:
        raw, (rows, width) = self._patch.rows("features"), self._listed.shape
        raw[:rows, :width] = self._listed
        if self._plan.structure:
            self._place_new_nodes(raw[:, width:])
        return raw

    def _place_new_nodes(self, embedding: np.ndarray) -> None:
        """A new node lies where its neighbours do."""
        is_new = self._patch.stored < 0
        embedding[is_new] = (self._patch.operator("neighbours").now @ embedding)[is_new]

    def columns(self, part: Input) -> np.ndarray:
        """[the patch's nodes, the part's width]."""
        match part:
            case Powers():
                return self._powers(part)
            case Horner():
                stored = self._patch.take(self._arrays["hops"])
                terms = self._projected(self._raw).reshape(stored.shape).swapaxes(0, 1)
                hops = self._patch.operator(part.operator).hops(stored, terms[0], terms[1:])
                return np.asarray(hops[-1])
            case Neighbourhood():
                return self._neighbourhood(part)
            case Labels():
                return self._labels()
            case Extra():
                return self._extra(part.name)

    def _extra(self, name: str) -> np.ndarray:
        rows = self._patch.rows(name)
        if encoder := self._snapshot.extra_encoders.get(name):
            rows[: len(self._listed)] = self._added.encoded(self._plan.target, encoder)
        else:
            self._place_new_nodes(rows)
        return rows

    def _scaled(self, raw: np.ndarray) -> np.ndarray:
        if self._steps.scaling == "standard":
            mean, deviation = self._arrays["statistics"]
            return np.asarray((raw - mean) / deviation)
        return raw / _norms(raw) if self._steps.scaling == "row" else raw

    def _projected(self, raw: np.ndarray) -> np.ndarray:
        if (weight := self._arrays.get("hops.projection")) is None:
            return self._scaled(raw)
        if (shift := self._arrays.get("hops.shift")) is None:
            return np.asarray(self._scaled(raw) @ weight)
        # Of sparse features, few columns occur in a patch. Centring them is a shift afterwards.
        used = np.flatnonzero(raw.any(axis=0))
        x = raw[:, used]
        if self._steps.scaling != "none":
            x /= _norms(x) if self._steps.scaling == "row" else self._arrays["statistics"][1, used]
        return np.asarray(x @ weight[used] - shift)

    def _powers(self, part: Powers) -> np.ndarray:
        if part.operator is None:
            return self._projected(self._raw)
        # Hop 0 of the other nodes is stored.
        stored, rows = self._patch.take(self._arrays["hops"]), len(self._listed)
        x = stored[:, 0].copy()
        x[:rows] = self._projected(self._raw[:rows] if self._plan.structure else self._listed)
        powers = self._patch.operator(part.operator).hops(stored, x)
        mixed = self._arrays["hops.mixing"] @ powers.reshape(len(powers), -1)
        hops = mixed.reshape(-1, *x.shape)
        if part.pooling == "gated":
            return np.asarray((hops[:, :, :-1] * sigmoid(hops[:, :, -1:])).sum(axis=0))
        return hops.max(axis=0) if part.pooling == "max" else np.concatenate(hops, axis=1)

    def _neighbourhood(self, part: Neighbourhood) -> np.ndarray:
        """`summary` holds x, and its mean, mean square, maximum and minimum among neighbours."""
        patch = self._patch
        before, degrees = (each.astype(np.float32)[:, None] for each in patch.degrees)
        if part.statistics == "degree":
            return np.asarray(np.log1p(degrees))
        x, stored, (rows, columns) = (
            self._scaled(self._raw),
            patch.take(self._arrays["summary"]),
            patch.pairs,
        )
        # A node without neighbours is summarised by its own row.
        is_afresh = (before == 0) | (patch.operator("neighbours").kept == 0)
        extremes = []
        for place, extreme, start in ((3, np.maximum, -np.inf), (4, np.minimum, np.inf)):
            found = np.where(is_afresh, np.float32(start), stored[:, place])
            extreme.at(found, rows, x[columns])
            extremes.append(np.where(degrees == 0, x, found))
        if part.statistics == "extremes":
            return np.concatenate([np.log1p(degrees), *extremes], axis=1)
        own = stored[:, 0]
        then = np.hstack([own, own * own, stored[:, 1], stored[:, 2]]).reshape(len(x), 2, -1)
        moments = patch.operator("neighbours").hops(then, np.hstack([x, x * x]))[1]
        mean, mean_square = np.hsplit(moments, 2)
        deviation = np.sqrt(np.maximum(mean_square * (1 - VARIANCE_ROUNDING) - mean * mean, 0))
        return np.hstack([np.log1p(degrees), *extremes, np.arcsinh(mean * degrees), deviation])

    def _labels(self) -> np.ndarray:
        """Right only for a node without a known label, which would come back to it."""
        stored = self._patch.take(self._arrays["labels"])
        sums = self._patch.operator("neighbours").hops(stored, stored[:, 0])[1:]
        shares = np.where(sums[:, :, -1:] > _LEAST_SHARE, sums[:, :, -1:], 0)
        means = np.where(shares > 0, sums[:, :, :-1] / np.maximum(shares, _LEAST_SHARE), 0)
        return np.concatenate(np.concatenate([means, shares], axis=2), axis=1)


def _norms(x: np.ndarray) -> np.ndarray:
    return np.asarray(np.maximum(np.sqrt((x * x).sum(axis=1, keepdims=True)), 1e-12))
