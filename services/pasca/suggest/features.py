"""Points as numbers, for the surrogates."""

from collections.abc import Callable, Sequence

import numpy as np

from pasca.suggest.pareto import Floats
from pasca.suggest.space import Categorical, Field, Interval, Ordinal, Point, Space, Value

_RAMPS = 6


class Features:
    """Columns in one group for each field that can vary, and one for each hint.

    A categorical field is one-hot. An ordered one is its position from 0 to 1, and then ramps that
    rise one after another, whose weighted sum can follow any curve. Every group is centred, and a
    value from outside its field, which has no effect, sits at that centre.
    """

    def __init__(
        self,
        space: Space,
        hints: Callable[[Point], Sequence[float]] | None,
        sample: Sequence[Point],
    ) -> None:
        self._encoders = {
            name: _encoder(field) for name, field in space.fields.items() if _varies(field)
        }
        self._hints = hints
        widths = [encode([]).shape[1] for encode in self._encoders.values()]
        self.fields = len(widths)
        if hints is not None:
            typical = np.array([hints(point) for point in sample], dtype=np.float64)
            self._hint_centre = typical.mean(axis=0)
            self._hint_spread = np.where(np.ptp(typical, axis=0), typical.std(axis=0), 1)
            widths += [1] * typical.shape[1]
        self.groups = np.repeat(np.arange(len(widths)), widths)  # [columns]

    def __call__(self, points: Sequence[Point]) -> Floats:
        """[points, columns]"""
        blocks = [encode([p[name] for p in points]) for name, encode in self._encoders.items()]
        if self._hints is not None:
            hints = np.array([self._hints(point) for point in points], dtype=np.float64)
            blocks.append(np.nan_to_num((hints - self._hint_centre) / self._hint_spread))
        return np.hstack([np.empty((len(points), 0)), *blocks])


def _varies(field: Field) -> bool:
    return field.low < field.high if isinstance(field, Interval) else len(set(field.values)) > 1


def _encoder(field: Field) -> Callable[[Sequence[Value]], Floats]:
    if isinstance(field, Categorical):
        index = {value: row for row, value in enumerate(dict.fromkeys(field.values))}
        rows = np.vstack([np.eye(len(index)) - 1 / len(index), np.zeros(len(index))]) / np.sqrt(2)
        return lambda values: rows[[index.get(value, -1) for value in values]]

    low, high, stretch = _scale(field)
    start, end = stretch(np.array([low, high]))

    def encode(values: Sequence[Value]) -> Floats:
        numbers = np.array([np.nan if isinstance(v, str) else v for v in values], dtype=np.float64)
        inside = (numbers >= low) & (numbers <= high)
        position = (stretch(np.where(inside, numbers, low))[:, None] - start) / (end - start)
        ramps = ((position * _RAMPS - np.arange(_RAMPS)).clip(0, 1) - 0.5) / np.sqrt(_RAMPS)
        return np.where(inside[:, None], np.hstack([position - 0.5, ramps]), 0.0)

    return encode


def _scale(field: Ordinal | Interval) -> tuple[float, float, Callable[[Floats], Floats]]:
    """The field's ends, and a map under which equal steps should matter about equally."""
    if isinstance(field, Interval):
        return field.low, field.high, np.log if field.log else np.asarray
    low, high = min(field.values), max(field.values)
    if field.log:
        zero = min(value for value in field.values if value > 0) / 10
        return low, high, lambda numbers: np.log(np.maximum(numbers, zero))
    if 0 <= low <= 2 and all(isinstance(value, int) for value in field.values):
        # A count of steps or layers: the first few change the most.
        return low, high, lambda numbers: np.log1p(numbers - low)
    return low, high, np.asarray
