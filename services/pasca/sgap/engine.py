"""The operations that inputs and smoothing are written in, whatever holds the matrices.

`Matrix` is an engine's own type for a float32 [nodes, columns] matrix. Nothing here imports torch.
"""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from pasca.graph.blocks import Block
from pasca.sgap.aggregators import OperatorName
from pasca.sgap.architecture import FeatureScaling
from pasca.sgap.shape import Shape
from pasca.targets.target import Blocks, Target

if TYPE_CHECKING:
    from torch import Tensor

Matrix = TypeVar("Matrix")
Made = TypeVar("Made", covariant=True)


class Operator(ABC, Generic[Matrix]):
    """A sparse matrix that propagates."""

    @abstractmethod
    def times(
        self,
        x: Matrix,
        scale: float = 1.0,
        plus: Matrix | None = None,
        plus_scale: float = 1.0,
        spare: Matrix | None = None,
    ) -> Matrix:
        """scale * (self @ x) + plus_scale * plus, which may take the memory of `spare`."""

    @abstractmethod
    def summary(self, x: Matrix) -> Sequence[Matrix]:
        """self @ x, self @ x², and the maximum and the minimum of x over each row's entries."""

    def hops(self, x: Matrix, steps: int, restart: float = 0.0) -> Iterator[Matrix]:
        """Hops 0 to `steps` of PaSca Eq. 7. Each may be overwritten two hops later."""
        return self._chain(x, [(1 - restart, restart)] * steps)

    def polynomial(self, x: Matrix, weights: Sequence[float]) -> Matrix:
        """The sum of weights[k] P^k x by Horner's rule, where the kernel does the adding."""
        scales = [weights[-1], *[1.0] * (len(weights) - 2)]
        return last(self._chain(x, zip(scales, weights[-2::-1], strict=True)))

    def _chain(self, x: Matrix, steps: Iterable[tuple[float, float]]) -> Iterator[Matrix]:
        hop, spare = x, None
        yield hop
        for scale, restart in steps:
            following = self.times(hop, scale, x if restart else None, restart, spare)
            hop, spare = following, None if hop is x else hop
            yield hop


class Features(Protocol[Made]):
    """A graph's scaled features, which are never built whole."""

    def project(self, weight: "Tensor") -> Made:
        """X @ weight."""

    def column_slices(self) -> Iterable[tuple[slice, Made]]:
        """X, in as many slices as keep a hop of one within the engine's memory."""


class KnownLabels(NamedTuple, Generic[Matrix]):
    """The training labels, as `graph/known_labels.py` describes them."""

    labels: Matrix  # [nodes, width]
    folds: Matrix  # [nodes, 1]
    width: int


class Reductions(ABC, Generic[Matrix]):
    """Combining matrices number by number. Each is read once, as it comes, and left unchanged."""

    @abstractmethod
    def apply(self, function: Callable[..., "Tensor"], x: Matrix, *others: Matrix) -> Matrix:
        """`function` of the same rows of each. The others are as wide, or one column wide."""

    @abstractmethod
    def update(self, function: Callable[..., "Tensor"], x: Matrix, *others: Matrix) -> Matrix:
        """Like `apply`, but `function` works in place, and `x` is used up."""

    @abstractmethod
    def copy(self, x: Matrix) -> Matrix:
        """A matrix that `update` may use up."""

    def maximum(self, matrices: Iterator[Matrix]) -> Matrix:
        total = self.copy(next(matrices))
        for matrix in matrices:
            total = self.update(lambda total, x: total.clamp_min_(x), total, matrix)
        return total

    def weighted_sum(self, matrices: Iterable[Matrix], weights: Iterable[float]) -> Matrix:
        def add(total: Matrix, weight: float, matrix: Matrix) -> Matrix:
            return self.update(lambda total, x: total.add_(x, alpha=weight), total, matrix)

        (scale, first), *rest = (term for term in zip(weights, matrices, strict=True) if term[0])
        total = self.apply(lambda x: x * scale, first)
        for term in rest:
            total = add(total, *term)
        return total

    def gated_sum(self, matrices: Iterator[Matrix], gates: Sequence[Matrix]) -> Matrix:
        total = self.apply(lambda x, gate: x * gate, next(matrices), gates[0])
        for term in zip(matrices, gates[1:], strict=True):
            total = self.update(lambda total, x, gate: total.addcmul_(x, gate), total, *term)
        return total

    def add_change(self, total: Matrix, weight: float, new: Matrix, old: Matrix) -> Matrix:
        """total + weight * (new - old), which uses `total` up."""
        return self.update(lambda x, new, old: x.add_(new - old, alpha=weight), total, new, old)


class Engine(Reductions[Matrix]):
    """One graph's features and operators, and the arithmetic of matrices over its nodes."""

    # Whether `product` needs all its terms at once, and cannot add them up as they come.
    holds_terms = False

    @abstractmethod
    def features(self, scaling: FeatureScaling) -> Features[Matrix]: ...

    @abstractmethod
    def operator(self, name: OperatorName) -> Operator[Matrix]: ...

    @abstractmethod
    def degrees(self) -> Matrix:
        """[nodes, 1]: how many neighbours each has."""

    @abstractmethod
    def block(self, block: Block) -> Matrix:
        """Columns that come ready with the graph, which must be left unchanged."""

    @abstractmethod
    def known_labels(self) -> KnownLabels[Matrix]: ...

    @abstractmethod
    def shape(self, target: Target, operators: Iterable[OperatorName]) -> Shape: ...

    @abstractmethod
    def product(self, terms: Iterable[tuple[Matrix, "Tensor"]]) -> Matrix:
        """The sum of matrix @ weight."""

    @abstractmethod
    def joined(self, pieces: Iterable[tuple[int, Matrix]], width: int) -> Matrix:
        """A matrix that these fill, each from its first column."""

    @abstractmethod
    def map_rows(self, function: Callable[["Tensor"], "Tensor"], x: Matrix, width: int) -> Matrix:
        """`function` of blocks of whole rows, each of which it makes `width` wide."""

    @abstractmethod
    def select(self, x: Matrix, nodes: np.ndarray, spare: Matrix | None = None) -> Matrix:
        """The rows of these rising nodes. `spare` is an earlier selection, no longer needed."""

    @abstractmethod
    def blocks(self, x: Matrix) -> Blocks:
        """The way to read a matrix, while it is `held`."""

    def held(self, matrices: Sequence[Matrix]) -> AbstractContextManager[object]:
        """Has these computed, and keeps them for the `with` block."""
        return nullcontext()

    def padded(self, x: Matrix) -> Matrix:
        """`x`, with further columns of zeros if many hops of it are faster that way."""
        return x


def last(matrices: Iterator[Matrix]) -> Matrix:
    return deque(matrices, maxlen=1)[0]
