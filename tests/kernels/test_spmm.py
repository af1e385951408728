from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pasca_kernels import product_cpu, spmm
from pasca_kernels.panels import MAX_PANEL
from pasca_kernels.product import empty_rows

seeds = st.integers(0, 2**16)


@pytest.fixture(autouse=True)
def small_products_use_threads_too(monkeypatch):
    monkeypatch.setattr(product_cpu, "_PARALLEL_WORK", 0)


class Csr(NamedTuple):
    indptr: torch.Tensor
    indices: torch.Tensor
    values: torch.Tensor | None


def random_product(rows, sources, columns, seed=0, top_degree=6):
    """A matrix with empty rows and with unsorted and repeated columns, and an x for it."""
    torch.manual_seed(seed)
    degrees = torch.randint(top_degree + 1 if sources else 1, (rows,))
    indptr = torch.cat([torch.zeros(1, dtype=torch.int64), degrees.cumsum(0)])
    indices = torch.randint(max(sources, 1), (int(indptr[-1]),), dtype=torch.int32)
    return Csr(indptr, indices, torch.randn(len(indices))), torch.randn(sources, columns)


def dense_product(matrix, x):
    indptr, indices, values = matrix
    rows = torch.arange(len(indptr) - 1).repeat_interleave(indptr.diff())
    values = torch.ones(len(indices)) if values is None else values
    dense = torch.zeros(len(indptr) - 1, len(x), dtype=torch.float64)
    return dense.index_put((rows, indices.long()), values.double(), accumulate=True) @ x.double()


def assert_close(actual, expected, tolerance=1e-5):
    torch.testing.assert_close(actual.double(), expected.double(), atol=tolerance, rtol=tolerance)


def test_literal_product():
    indptr, indices = torch.tensor([0, 2, 2, 3]), torch.tensor([0, 1, 1], dtype=torch.int32)
    x = torch.tensor([[1.0, 2.0], [10.0, 20.0]])
    product = spmm(indptr, indices, torch.tensor([1.0, 2.0, 3.0]), x)
    assert product.tolist() == [[21, 42], [0, 0], [30, 60]]


@given(st.integers(0, 12), st.integers(0, 12), st.integers(0, 40), seeds, st.integers(0, 6))
def test_any_shape_equals_the_dense_product(rows, sources, columns, seed, top_degree):
    matrix, x = random_product(rows, sources, columns, seed, top_degree)
    assert_close(spmm(*matrix, x), dense_product(matrix, x))


@pytest.mark.parametrize("shape", [(0, 3, 2), (3, 0, 2), (3, 3, 0), (0, 0, 0)])
@pytest.mark.parametrize("requires_grad", [False, True])
def test_an_empty_product_is_its_restart(shape, requires_grad):
    matrix, x = random_product(*shape)
    restart = torch.ones(shape[0], shape[2])
    assert torch.equal(spmm(*matrix, x.requires_grad_(requires_grad), restart=restart), restart)


# Each combination compiles for seconds, so these three cover every type between them.
@pytest.mark.parametrize(
    ("indptr_type", "index_type", "dtype", "weighted", "tolerance"),
    [
        (torch.int64, torch.int32, torch.float32, True, 1e-5),
        (torch.int32, torch.int32, torch.float32, False, 1e-5),
        (torch.int64, torch.int64, torch.float64, True, 1e-12),
    ],
)
def test_every_width_fills_out_and_nothing_beside_it(
    indptr_type, index_type, dtype, weighted, tolerance
):
    for columns in range(1, 2 * MAX_PANEL + 20):
        (indptr, indices, values), x = random_product(7, 5, columns, seed=columns)
        matrix = Csr(indptr.to(indptr_type), indices.to(index_type), values if weighted else None)
        restart = torch.randn(7, columns, dtype=dtype)
        guarded = torch.full((9, columns), torch.nan, dtype=dtype)
        expected = dense_product(matrix, x)

        assert_close(spmm(*matrix, x.to(dtype)), expected, tolerance)
        spmm(*matrix, x.to(dtype), scale=0.7, restart=restart, restart_scale=0.3, out=guarded[1:-1])
        assert_close(guarded[1:-1], 0.7 * expected + 0.3 * restart, tolerance)
        assert guarded[[0, -1]].isnan().all()


@given(seeds, st.floats(-2, 2), st.floats(-2, 2), st.booleans())
def test_scale_restart_and_out(seed, scale, restart_scale, requires_grad):
    matrix, x = random_product(6, 6, 9, seed)
    x.requires_grad_(requires_grad)
    out = torch.empty(6, 9)
    assert spmm(*matrix, x, scale=scale, restart=x, restart_scale=restart_scale, out=out) is out
    assert_close(out, scale * dense_product(matrix, x) + restart_scale * x)


@pytest.mark.parametrize(
    "view",
    [lambda x: x.T, lambda x: x[:, ::2], lambda x: x[:, 3:4], lambda x: x[:1].expand(8, 8)],
    ids=["transposed", "strided", "column", "expanded"],
)
def test_operands_need_not_be_contiguous(view):
    matrix, x = random_product(8, 8, 8)
    strided = [array.repeat_interleave(2)[::2] for array in matrix]
    x = view(x)
    assert_close(spmm(*strided, x, restart=x), dense_product(matrix, x) + x)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_keeps_its_type(dtype):
    matrix, x = random_product(6, 5, 4)
    product = spmm(*matrix, x.to(dtype))
    assert product.dtype == dtype
    assert_close(product, dense_product(matrix, x.to(dtype)), 1e-2)


@pytest.mark.parametrize(("rows", "top_degree"), [(1500, 12), (1, 20), (9, 0)])
def test_two_threads_give_the_bits_of_one(rows, top_degree):
    matrix, x = random_product(rows, 300, 130, top_degree=top_degree)
    restart = torch.randn(rows, 130)
    alone = spmm(*matrix, x, restart=restart)
    torch.set_num_threads(2)
    assert torch.equal(spmm(*matrix, x, restart=restart), alone)
    assert torch.get_num_threads() == 2
    assert_close(alone, dense_product(matrix, x) + restart)


def test_several_callers_at_once():
    matrix, x = random_product(1500, 300, 130, top_degree=12)
    expected = spmm(*matrix, x)
    torch.set_num_threads(2)
    with ThreadPoolExecutor(3) as pool:
        products = list(pool.map(lambda _: spmm(*matrix, x), range(6)))
    assert all(torch.equal(product, expected) for product in products)


@pytest.mark.parametrize(
    ("array", "position", "value"),
    [
        ("indices", 0, -1),
        ("indices", -1, 300),
        ("indices", 50, 2**31 - 1),
        ("indptr", 0, -1),
        ("indptr", 700, 0),
        ("indptr", 700, 2**62),
        ("indptr", -1, 10**6),
    ],
)
@pytest.mark.parametrize(("threads", "requires_grad"), [(1, False), (2, False), (1, True)])
def test_pointing_out_of_bounds_is_refused(array, position, value, threads, requires_grad):
    matrix, x = random_product(1500, 300, 130, top_degree=12)
    getattr(matrix, array)[position] = value
    torch.set_num_threads(threads)
    with pytest.raises(ValueError, match="indices to lie below x's 300 rows"):
        spmm(*matrix, x.requires_grad_(requires_grad))


@pytest.mark.parametrize("requires_grad", [False, True])
def test_a_slice_of_indptr_selects_rows(requires_grad):
    matrix, x = random_product(9, 5, 3)
    product = spmm(matrix.indptr[3:8], *matrix[1:], x.requires_grad_(requires_grad))
    assert_close(product, dense_product(matrix, x)[3:7])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": torch.ones(4)}, "x as floats"),
        ({"x": torch.ones(4, 2, dtype=torch.int64)}, "x as floats"),
        ({"indices": torch.zeros(3)}, "indices as a vector of int32 or int64"),
        ({"indptr": torch.zeros(0, dtype=torch.int64)}, "one more entry than there are rows"),
        ({"values": torch.ones(99)}, "values of shape"),
        ({"restart": torch.ones(4, 1)}, r"restart of shape \[4, 2\], got \[4, 1\]"),
        ({"out": torch.ones(3, 2)}, "out of shape"),
        ({"out": torch.ones(2, 4).T}, "out to be contiguous"),
        ({"out": torch.ones(4, 2, dtype=torch.float64)}, "contiguous torch.float32"),
    ],
)
def test_misfit_arguments_are_named(change, message):
    matrix, x = random_product(4, 4, 2)
    with pytest.raises(ValueError, match=message):
        spmm(**matrix._asdict() | {"x": x} | change)


def test_out_may_touch_but_not_overlap_its_inputs():
    matrix, x = random_product(4, 4, 2)
    memory = torch.cat([x, x])
    with pytest.raises(ValueError, match="share no memory"):
        spmm(*matrix, memory[:4], out=memory[3:7])
    with pytest.raises(ValueError, match="share no memory"):
        spmm(*matrix, x, restart=memory[:4], out=memory[:4])
    assert_close(spmm(*matrix, memory[:4], out=memory[4:]), dense_product(matrix, x))


@pytest.mark.parametrize("learns_values", [False, True])
@given(st.integers(0, 8), st.integers(0, 8), seeds)
def test_gradients_equal_the_dense_ones(learns_values, rows, sources, seed):
    matrix, x = random_product(rows, sources, 3, seed)
    restart, upstream = torch.randn(2, rows, 3)
    leaves = [
        tensor.requires_grad_() for tensor in [x, restart, matrix.values][: 2 + learns_values]
    ]
    sparse = spmm(*matrix, x, scale=0.9, restart=restart, restart_scale=0.1)
    dense = 0.9 * dense_product(matrix, x) + 0.1 * restart
    assert_close(sparse, dense)
    gradients = (torch.autograd.grad((y * upstream).sum(), leaves) for y in (sparse, dense))
    for actual, expected in zip(*gradients, strict=True):
        assert_close(actual, expected)


def test_large_matrices_start_on_a_huge_page():
    matrix = empty_rows(2**16, 17, like=torch.ones(1))
    assert (matrix.shape, matrix.dtype) == ((2**16, 17), torch.float32)
    assert matrix.is_contiguous()
    assert matrix.data_ptr() % 2**21 == 0
