"""Sparse products that gradients pass through."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from pasca.sgap.operators import SparseMatrix, as_tensor


@dataclass(frozen=True)
class TrainableMatrix(SparseMatrix):
    """Its products pass gradients back through the same kernel, by way of its transpose."""

    transpose: SparseMatrix  # Its values are the places of this matrix's values.

    @classmethod
    def of(cls, matrix: SparseMatrix) -> Self:
        indptr, indices = matrix.indptr.numpy(force=True), matrix.indices.numpy(force=True)
        places = sp.csr_array((np.arange(len(indices)), indices, indptr), matrix.shape).T.tocsr()
        pattern = SparseMatrix.from_scipy(places, matrix.values.device)
        transpose = replace(pattern, values=as_tensor(places.data, matrix.values.device))
        return cls(matrix.indptr, matrix.indices, matrix.values, matrix.shape, transpose)

    @cached_property
    def transposed(self) -> SparseMatrix:
        return replace(self.transpose, values=self.values.index_select(0, self.transpose.values))

    def times(
        self,
        x: Tensor,
        scale: float = 1.0,
        plus: Tensor | None = None,
        plus_scale: float = 1.0,
        spare: Tensor | None = None,
    ) -> Tensor:
        """`spare` is left alone, since the backward pass may need what it holds."""
        product: Tensor = _Product.apply(self, x, scale, plus, plus_scale)
        return product

    def polynomial(self, x: Tensor, weights: Sequence[float]) -> Tensor:
        total: Tensor = _Polynomial.apply(self, x, weights)
        return total


class _Polynomial(torch.autograd.Function):
    """Its gradient is the same polynomial of the transpose, so no hop need be kept."""

    @staticmethod
    def forward(ctx: Any, matrix: TrainableMatrix, x: Tensor, weights: Sequence[float]) -> Tensor:
        ctx.terms = matrix, weights
        plain = SparseMatrix(matrix.indptr, matrix.indices, matrix.values, matrix.shape)
        return plain.polynomial(x.detach(), weights)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        matrix, weights = ctx.terms
        return None, matrix.transposed.polynomial(gradient.contiguous(), weights), None


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        matrix: TrainableMatrix,
        x: Tensor,
        scale: float,
        restart: Tensor | None,
        restart_scale: float,
    ) -> Tensor:
        ctx.terms = matrix, scale, None if restart is None else restart_scale
        return SparseMatrix.times(matrix, x, scale, restart, restart_scale)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        matrix, scale, restart_scale = ctx.terms
        of_restart = None if restart_scale is None else gradient * restart_scale
        return None, matrix.transposed.times(gradient, scale), None, of_restart, None
