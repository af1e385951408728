"""What heads compute from their weights. Each function takes NumPy's arrays or torch's tensors."""

from collections.abc import Callable, Iterable
from typing import Any

# A NumPy array or a torch tensor, which have no type in common.
Array = Any
# Added to a row's variance, so that a row of equal numbers can be normalised.
NORM_EPSILON = 1e-5


def network_logits(
    product: Array,
    layers: Iterable[tuple[Array, Array]],
    rectified_times: Callable[[Array, Array], Array],
    normalised: Callable[[Array], Array] | None = None,
) -> Array:
    """[rows, outputs], from the input times the first weight. A layer is a weight and a bias.

    `rectified_times(hidden, weight)` is ReLU(hidden) @ weight, and may overwrite `hidden`. With
    `normalised`, each later layer reads normalised rows, and a hidden one adds to what it read.
    """
    (_, first_bias), *rest = layers
    hidden = product + first_bias
    for place, (weight, bias) in enumerate(rest, start=1):
        read, hidden = hidden, rectified_times(normalised(hidden) if normalised else hidden, weight)
        hidden += bias
        if normalised and place < len(rest):
            hidden += read
    return hidden


def along_ramps(x: Array, knots: Array, slopes: Array, start: Array) -> Array:
    """Each column under its own rising line, which bends at the knots and is flat beyond them.

    knots: [ramps + 1, columns], slopes: [ramps, columns], start: [columns].
    """
    total = start
    for low, high, slope in zip(knots[:-1], knots[1:], slopes, strict=True):
        rise = x.clip(low, high)
        rise -= low
        rise *= slope
        rise += total
        total = rise
    return total


def forest_logits(
    x: Array, columns: Array, thresholds: Array, leaves: Array, arange: Callable[[int], Array]
) -> Array:
    """The sum [rows, outputs] of complete trees, for leaves [trees, 2^depth, outputs].

    columns and thresholds: [trees, 2^depth - 1]. From place p, a row goes to 2p + 1 if its column
    lies below the threshold, and else to 2p + 2. `arange` counts up from 0, on the device of x.
    """
    trees, splits = columns.shape
    roots, rows = arange(trees) * splits, arange(len(x))[:, None] * x.shape[1]
    columns, thresholds, x = (each.reshape(-1) for each in (columns, thresholds, x))
    places = 0 * roots
    for _ in range(splits.bit_length()):
        at = roots + places
        places = 2 * places + 1 + (x[rows + columns[at]] >= thresholds[at])
    return leaves.reshape(-1, leaves.shape[2])[roots + arange(trees) + places - splits].sum(1)
