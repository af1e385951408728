import numpy as np
import scipy.sparse as sp
import torch
from hypothesis import given
from hypothesis import strategies as st

from pasca_kernels.triangles import triangle_counts


def counts_of(dense):
    pattern = sp.csr_array(dense)
    return triangle_counts(pattern.indptr, pattern.indices).tolist()


def test_two_triangles_that_share_an_edge():
    diamond = [[0, 1, 1, 0], [1, 0, 1, 1], [1, 1, 0, 1], [0, 1, 1, 0]]
    assert counts_of(np.array(diamond)) == [1, 1, 1, 2, 1, 1, 2, 1, 1, 1]


@given(st.integers(1, 40), st.floats(0, 1), st.booleans(), st.integers(1, 2), st.integers(0, 2**16))
def test_counts_equal_the_masked_square(nodes, density, has_hub, threads, seed):
    linked = np.random.default_rng(seed).random((nodes, nodes)) < density
    linked[0] |= has_hub
    upper = np.triu(linked, 1).astype(int)
    dense = upper + upper.T
    torch.set_num_threads(threads)
    assert counts_of(dense) == ((dense @ dense) * dense)[dense > 0].tolist()
