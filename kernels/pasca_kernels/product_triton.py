"""CSR times dense in Triton, with the restart added as each row is stored.

Rows are cut into short pieces, and pieces of like length share a program, so a hub holds up no
other row. The sums of a long row's pieces form a shorter row of the next level. No step is atomic,
so results repeat to the bit.
"""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

PIECE = 64
_EDGES_AT_ONCE = 4
_MOST_COLUMNS = 128
# Floats of the result that one program sums.
_TILE = 512


class Level(NamedTuple):
    """Pieces of rows, the longest first."""

    starts: Tensor
    lengths: Tensor
    targets: Tensor  # The row of the result, or -1 - n for the nth partial sum.
    partial_sums: int


def plan_levels(indptr: Tensor) -> list[Level]:
    starts, lengths = indptr[:-1].long(), indptr.diff().long()
    rows = torch.arange(len(starts), device=indptr.device)
    levels = []
    while len(rows):
        counts = (lengths + PIECE - 1).div(PIECE, rounding_mode="floor").clamp(min=1)
        owners = torch.repeat_interleave(counts)
        firsts = counts.cumsum(0) - counts
        offsets = PIECE * (torch.arange(len(owners), device=rows.device) - firsts[owners])
        is_long = counts > 1
        is_partial = is_long[owners]
        targets = torch.where(is_partial, -is_partial.cumsum(0), rows[owners])
        sizes, order = (
            (lengths[owners] - offsets).clamp(max=PIECE).sort(descending=True, stable=True)
        )
        pieces = ((starts[owners] + offsets)[order], sizes.int(), targets[order])
        levels.append(Level(*pieces, int(is_partial.sum())))
        rows, lengths = rows[is_long], counts[is_long]
        starts = lengths.cumsum(0) - lengths
    return levels


def multiply(
    levels: list[Level],
    indices: Tensor | None,
    values: Tensor | None,
    x: Tensor,
    restart: Tensor | None,
    out: Tensor,
    scale: float,
    restart_scale: float,
) -> None:
    """Fill `out`. All tensors are contiguous, and the floats are float32."""
    columns = x.shape[1]
    block = min(triton.next_power_of_2(columns), _MOST_COLUMNS)
    pieces = _TILE // max(block, 4)
    vector = 4 if columns % 4 == 0 else 1
    for level in levels:
        partial = x.new_empty(max(level.partial_sums, 1), columns)
        grid = (triton.cdiv(len(level.starts), pieces), triton.cdiv(columns, block))
        sum_pieces[grid](
            *level[:3], indices, values, x, restart, out, partial, scale, restart_scale,
            len(level.starts), columns // vector, vector, pieces, _EDGES_AT_ONCE, block,
            enable_fp_fusion=True,
        )  # fmt: skip
        indices, values, x = None, None, partial


@triton.jit(do_not_specialize=["piece_count"])
def sum_pieces(
    starts: tl.tensor,
    lengths: tl.tensor,
    targets: tl.tensor,
    indices: tl.tensor,
    values: tl.tensor,
    x: tl.tensor,
    restart: tl.tensor,
    out: tl.tensor,
    partial: tl.tensor,
    scale: tl.tensor,
    restart_scale: tl.tensor,
    piece_count: tl.tensor,
    vectors: tl.tensor,
    vector: tl.constexpr,
    pieces: tl.constexpr,
    edges: tl.constexpr,
    block: tl.constexpr,
) -> None:
    # As a product, the width tells the compiler where it may load 16 bytes at once.
    columns = vectors * vector
    piece = tl.program_id(0).to(tl.int64) * pieces + tl.arange(0, pieces)
    column = tl.program_id(1) * block + tl.arange(0, block)[None, :]
    is_piece = piece < piece_count
    start = tl.load(starts + piece, is_piece, other=0)[:, None]
    length = tl.load(lengths + piece, is_piece, other=0)[:, None]

    sums = tl.zeros((pieces, block), tl.float32)
    for step in range(0, tl.max(length), edges):
        for offset in tl.static_range(edges):
            source, is_edge = start + step + offset, step + offset < length
            if values is not None:
                value = tl.load(values + source, is_edge, other=0)
            if indices is not None:
                source = tl.load(indices + source, is_edge, other=0).to(tl.int64)
            term = tl.load(x + source * columns + column, is_edge & (column < columns), other=0)
            if values is not None:
                term *= value
            sums += term

    target = tl.load(targets + piece, is_piece, other=0)[:, None]
    inside = is_piece[:, None] & (column < columns)
    tl.store(partial + (-1 - target) * columns + column, sums, inside & (target < 0))
    place, is_whole = target * columns + column, inside & (target >= 0)
    sums *= scale
    if restart is not None:
        sums += restart_scale * tl.load(restart + place, is_whole, other=0)
    tl.store(out + place, sums, is_whole)
