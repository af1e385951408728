"""The three sparse operators behind the six graph aggregators."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from pasca.sgap.aggregators import OperatorName
from pasca_kernels import spmm
from pasca_kernels.product import empty_rows
from pasca_kernels.triangles import triangle_counts

NARROW = 16


@dataclass(frozen=True)
class SparseMatrix:
    """A CSR matrix on a device."""

    indptr: Tensor
    indices: Tensor
    values: Tensor
    shape: tuple[int, int]

    @classmethod
    def from_scipy(cls, matrix: sp.csr_array, device: torch.device | str = "cpu") -> Self:
        # One index type, so that one compiled kernel serves every matrix.
        arrays = (
            matrix.indptr.astype(np.int64, copy=False),
            matrix.indices.astype(np.int32, copy=False),
            matrix.data.astype(np.float32, copy=False),
        )
        indptr, indices, values = (as_tensor(array, device) for array in arrays)
        return cls(indptr, indices, values, matrix.shape)

    def times(
        self,
        x: Tensor,
        scale: float = 1.0,
        restart: Tensor | None = None,
        restart_scale: float = 1.0,
        out: Tensor | None = None,
    ) -> Tensor:
        return spmm(
            self.indptr,
            self.indices,
            self.values,
            x,
            scale=scale,
            restart=restart,
            restart_scale=restart_scale,
            out=out,
        )

    def hops(self, x: Tensor, steps: int, restart: float = 0.0) -> Iterator[Tensor]:
        """Hops 0 to `steps` of PaSca Eq. 7. x: [nodes, columns].

        Two buffers take turns, so a hop is overwritten two hops later.
        """
        buffers = [empty_rows(x.shape[0], x.shape[1], like=x) for _ in range(min(steps, 2))]
        hop = x
        yield hop
        for step in range(steps):
            hop = self.times(hop, 1 - restart, x if restart else None, restart, buffers[step % 2])
            yield hop


Operators = Callable[[OperatorName], SparseMatrix]


def dense_product(x: Tensor, weight: Tensor) -> Tensor:
    """x @ weight. With few outputs, MKL is up to four times as fast on the transposed problem."""
    return (weight.T @ x.T).T.contiguous() if weight.shape[1] < NARROW else x @ weight


def as_tensor(array: np.ndarray, device: torch.device | str) -> Tensor:
    # torch has no read-only tensors.
    return torch.from_numpy(np.require(array, requirements=["C", "W"])).to(device)


def build_operator(name: OperatorName, adjacency: sp.csr_array) -> sp.csr_array:
    """adjacency: [nodes, nodes], symmetric, with sorted rows and no self-loops."""
    if not adjacency.data.all():  # An edge of weight 0 is no edge.
        adjacency = adjacency.copy()
        adjacency.eliminate_zeros()
    return {"aug_na": _aug_na, "symmetric": _symmetric, "triangle": _triangle}[name](adjacency)


def _with_self_loops(adjacency: sp.csr_array) -> tuple[sp.csr_array, np.ndarray]:
    """A + I and its degrees. A self-loop weighs as much as the mean edge, whatever the unit."""
    mean = adjacency.data.mean(dtype=np.float64) if adjacency.nnz else 1.0
    loops = sp.eye_array(adjacency.shape[0], dtype=np.float32, format="csr")
    augmented = adjacency * np.float32(1 / mean) + loops
    return augmented, augmented.sum(axis=1)


def _aug_na(adjacency: sp.csr_array) -> sp.csr_array:
    """PaSca Eq. 6: each message is divided by its sender's degree."""
    operator, degrees = _with_self_loops(adjacency)
    operator.data /= degrees[operator.indices]
    return operator


def _symmetric(adjacency: sp.csr_array) -> sp.csr_array:
    """D^-1/2 (A + I) D^-1/2, the operator of PaSca Eq. 7."""
    operator, degrees = _with_self_loops(adjacency)
    roots = np.sqrt(degrees)
    operator.data /= roots[operator.indices]
    operator.data /= np.repeat(roots, np.diff(operator.indptr))
    return operator


def _triangle(adjacency: sp.csr_array) -> sp.csr_array:
    """PaSca Eq. 8. A node in no triangle keeps its own message."""
    counts = triangle_counts(adjacency.indptr, adjacency.indices).astype(np.float32)
    weighted = sp.csr_array((counts, adjacency.indices, adjacency.indptr), adjacency.shape)
    degrees = weighted.sum(axis=1)
    # Adding also drops the edges that lie in no triangle.
    operator = weighted + sp.diags_array((degrees == 0).astype(np.float32), format="csr")
    operator.data /= np.repeat(np.maximum(degrees, 1), np.diff(operator.indptr))
    return operator


def without_nodes(adjacency: sp.csr_array, hidden: np.ndarray) -> sp.csr_array:
    """The graph with every edge of the `hidden` [nodes] nodes removed."""
    kept = ~(hidden[adjacency.indices] | np.repeat(hidden, np.diff(adjacency.indptr)))
    indptr = np.concatenate([[0], np.cumsum(kept)])[adjacency.indptr].astype(adjacency.indptr.dtype)
    return sp.csr_array((adjacency.data[kept], adjacency.indices[kept], indptr), adjacency.shape)
