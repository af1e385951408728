"""Training on a few components of wide features, for a model that then reads them all.

P^k (X V) W = P^k X (V W), so a network that has learned W becomes an ordinary one of weight V W.
Only training ever sees this input.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

from pasca.sgap.aggregators import OperatorName
from pasca.sgap.architecture import Settings
from pasca.sgap.engine import Engine, Matrix, Reductions
from pasca.sgap.inputs.base import Input
from pasca.sgap.inputs.blocks import Ready
from pasca.sgap.inputs.joined import SideBySide
from pasca.sgap.shape import Shape, Work

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True, eq=False)
class Reduced(Input):
    """`full` is a node's own columns, or their hops under a linear pooling."""

    full: Input
    settings: Settings
    # [features, components]. Estimates of size do without it.
    basis: "Tensor | None"

    @property
    def operators(self) -> tuple[OperatorName, ...]:
        return self.full.operators

    @property
    def gated_hops(self) -> int:
        return self.full.gated_hops

    def width(self, shape: Shape) -> int:
        return self.full.width(self._narrow(shape))

    def source_width(self, shape: Shape) -> int:
        return min(self.settings.components, shape.features)

    def keys(self) -> list[str]:
        return [f"components.{self._digest}/{key}" for key in self.full.keys()]  # noqa: SIM118

    def deepened(self, depth: int) -> Self:
        return replace(self, full=self.full.deepened(depth))

    def sources(self, engine: Engine[Matrix]) -> Iterator[tuple[slice, Iterable[Matrix]]]:
        assert self.basis is not None
        x = engine.features(self.settings.feature_scaling).project(self.basis)
        steps = len(self.full.keys()) - 1
        yield slice(None), engine.operator(*self.operators).hops(x, steps) if steps else [x]

    def assembled(self, rows: Sequence[Matrix], reductions: Reductions[Matrix]) -> Iterable[Matrix]:
        return self.full.assembled(rows, reductions)

    def work(self, shape: Shape, outputs: int, projecting: bool) -> Work:
        return self.full.work(self._narrow(shape), outputs, projecting)

    def widened(self, arrays: dict[str, "Tensor"], shape: Shape) -> dict[str, "Tensor"]:
        """The arrays of a network whose input starts with this one, for `full` in its place."""
        import torch

        assert self.basis is not None
        width, first = self.width(shape), arrays["weights.0"]
        blocks = self.basis @ first[:width].unflatten(0, (-1, self.basis.shape[1]))
        gate = {"gate": self.basis @ arrays["gate"]} if self.gated_hops else {}
        return arrays | gate | {"weights.0": torch.cat([blocks.flatten(0, 1), first[width:]])}

    @cached_property
    def _digest(self) -> str:
        """A basis that is lost and made again may differ in its rounding."""
        content = b"" if self.basis is None else self.basis.numpy(force=True).tobytes()
        return hashlib.sha256(content).hexdigest()[:16]

    def _narrow(self, shape: Shape) -> Shape:
        return replace(shape, features=self.source_width(shape), stored_features=None)


def as_trained(input: Input, settings: Settings, basis: "Tensor | None" = None) -> Input:
    """A design's input as its training reads it: perhaps reduced, and with no row's own label."""
    first, *others = (Ready("held_out_codes") if x == Ready("codes") else x for x in input.parts)
    first = Reduced(first, settings, basis) if settings.components else first
    return SideBySide((first, *others)) if others else first
