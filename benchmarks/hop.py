"""One hop of symmetric propagation, beside torch.sparse and DGL."""

import os
import warnings

import numpy as np
import scipy.sparse as sp
import torch

from benchmarks.measure import median_seconds
from pasca_kernels import spmm

NODES, EDGES = 500_000, 12_000_000


def skewed_graph(nodes: int = NODES, count: int = EDGES) -> sp.csr_array:
    """A Chung-Lu graph with power-law degrees and self-loops, its hubs scattered among the rows."""
    random = np.random.default_rng(0)
    popularity = random.permutation(np.arange(1, nodes + 1) ** -0.6)
    ends = random.choice(nodes, (2, count), p=popularity / popularity.sum()).astype(np.int32)
    edges = sp.coo_array((np.ones(count, np.float32), tuple(ends)), shape=(nodes, nodes))
    adjacency = (edges + edges.T + sp.eye_array(nodes, dtype=np.float32)).tocsr()
    adjacency.data[:] = 1
    return adjacency


def compare(adjacency: sp.csr_array, columns: int, threads: int) -> None:
    import dgl

    torch.set_num_threads(threads)
    dgl.utils.set_num_threads(threads)
    indptr, indices = torch.from_numpy(adjacency.indptr), torch.from_numpy(adjacency.indices)
    degrees = indptr.diff()
    norm = degrees.float().rsqrt()[:, None]
    values = norm[:, 0].repeat_interleave(degrees) * norm[indices, 0]
    matrix = torch.sparse_csr_tensor(indptr, indices, values, (NODES, NODES))
    graph = dgl.graph(("csc", (indptr, indices, indices[:0])), num_nodes=NODES)
    x = torch.randn(NODES, columns)

    rivals = {
        "pasca": lambda: spmm(indptr, indices, values, x),
        "torch.sparse": lambda: matrix @ x,
        "DGL": lambda: dgl.ops.copy_u_sum(graph, x * norm).mul_(norm),
    }
    for rival in rivals.values():
        torch.testing.assert_close(rival(), rivals["pasca"](), atol=1e-4, rtol=1e-4)
    seconds = median_seconds(rivals, rounds=7)
    ours = seconds.pop("pasca")
    ratios = ", ".join(f"{theirs / ours:.2f}x {name}" for name, theirs in seconds.items())
    print(f"{columns} columns, {threads} threads: {ours * 1e3:.0f} ms, {ratios}")


def main() -> None:
    os.environ["DGLBACKEND"] = "pytorch"
    warnings.filterwarnings("ignore", "Sparse")
    adjacency = skewed_graph()
    degrees = np.diff(adjacency.indptr)
    print(f"{NODES:,} nodes, {(adjacency.nnz - NODES) // 2:,} edges, top degree {degrees.max():,}")
    for columns in (100, 16):
        for threads in (1, 2):
            compare(adjacency, columns, threads)


if __name__ == "__main__":
    main()
