"""Fitted encoders: what a model stores of each column, and how values become features.

Here they read the few cells of a request. pasca extends them to read whole columns, for training.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Annotated, Literal, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, ConfigDict, Field, model_validator

from pasca_runtime import cells as read
from pasca_runtime.errors import InputError, Warn
from pasca_runtime.phrases import counted, shown, some
from pasca_runtime.spellings import BUCKETS, DateOrder

MAX_CATEGORIES = 1_000
# A later value may lie any distance from the fitted mean, and must stay finite in a model.
_MAX_DEVIATIONS = 1e6
# A value is far outside a range if it lies this many of the range's widths from it.
_FAR = 3


class Reading(NamedTuple):
    """How the training tables wrote numbers and dates, and where doubts go."""

    decimal: str | None
    date_order: DateOrder | None
    warn: Warn


class Range(NamedTuple):
    """The least and the greatest value of a column in training."""

    low: float
    high: float

    @property
    def bounds(self) -> tuple[float, float]:
        """Beyond these, a value is far outside."""
        reach = _FAR * (self.high - self.low or max(abs(self.high), 1))
        return self.low - reach, self.high + reach

    def check(self, column: str, values: np.ndarray, warn: Warn, is_date: bool = False) -> None:
        if len(far := values[(values < self.bounds[0]) | (values > self.bounds[1])]):
            example, low, high = (
                np.datetime64(int(each), "s").astype("M8[D]") if is_date else f"{each:.6g}"
                for each in (far[0], *self)
            )
            warn(
                f"Column {shown(column)} has {counted(len(far), 'value')} such as {example}, far "
                f"outside the {low} to {high} of training{': check the unit' * (not is_date)}."
            )


def not_single(column: str) -> InputError:
    return InputError(f"Column {shown(column)} holds lists, where single values are expected.")


class ColumnEncoder(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    name: str

    def _single(self, cells: Sequence[object]) -> Sequence[object]:
        if any(read.is_list(cell) or isinstance(cell, dict) for cell in cells):
            raise not_single(self.name)
        return cells


class ScalarEncoder(ColumnEncoder):
    """A column as one feature. Blanks take the mean; numbers and dates are then standardised."""

    type: Literal["number", "boolean", "date"]
    mean: float
    deviation: float = Field(gt=0)
    date_order: DateOrder | None = None

    @property
    def width(self) -> int:
        return 1

    @property
    def scales(self) -> tuple[float, float, float]:
        """What a blank becomes, what is then taken off, and what the rest is divided by."""
        return (
            (self.mean, 0, 1) if self.type == "boolean" else (self.mean, self.mean, self.deviation)
        )

    def check_strays(self, strays: int, filled: int, example: object, warn: Warn) -> None:
        """Warn of cells of another kind, or raise InputError if they are the most."""
        if strays > filled:
            raise InputError(
                f"Column {shown(self.name)} should hold {self.type}s, but most of its values are "
                f"like {shown(example)}."
            )
        if strays:
            warn(
                f"Column {shown(self.name)} holds {self.type}s, so {counted(strays, 'cell')}"
                f" like {shown(example)} counted as blank."
            )

    def check_cells(self, cells: Sequence[object], reading: Reading) -> None:
        found = [self.value_of(cell, reading) for cell in self._single(cells)]
        strays = [str(cell) for cell, value in zip(cells, found, strict=True) if value is None]
        filled = int(np.isfinite(np.array(found, float)).sum())
        self.check_strays(len(strays), filled, min(strays, default=""), reading.warn)

    def value_of(self, cell: object, reading: Reading) -> float | None:
        """NaN for a blank, and None for a cell of another kind."""
        if self.type == "date":
            return read.date_of(cell, self.name, reading.date_order or self.date_order)
        if self.type == "boolean" and (flag := read.boolean_of(cell)) is not None:
            return flag
        # A count that was only ever 0 or 1 may be 2 in a later graph.
        return read.number_of(cell, self.name, reading.decimal)


def standardised(
    values: np.ndarray, blank: ArrayLike, shift: ArrayLike, divisor: ArrayLike
) -> np.ndarray:
    """Features, from values with NaN for a blank and the `scales` of their columns."""
    with np.errstate(over="ignore"):
        scaled = np.divide(np.subtract(np.where(np.isnan(values), blank, values), shift), divisor)
    return np.asarray(np.minimum(np.maximum(scaled, -_MAX_DEVIATIONS), _MAX_DEVIATIONS), np.float32)


class VectorEncoder(ColumnEncoder):
    """A column of lists of one length, as the numbers that they hold."""

    type: Literal["vector"] = "vector"
    width: int = Field(gt=0)

    def encode_cells(self, cells: Sequence[object], reading: Reading) -> np.ndarray:
        features = np.zeros((len(cells), self.width), np.float32)
        for row, cell in zip(features, cells, strict=True):
            items = cell if isinstance(cell, list | np.ndarray) else read.items_of(cell)
            if len(items) == self.width:
                with np.errstate(over="ignore"):
                    row[:] = self._numbers(items, reading)
            elif len(items) and not read.is_blank(cell):
                raise InputError(
                    f"Column {shown(self.name)} has a list of {len(items):,} where "
                    f"{self.width:,} numbers are expected."
                )
        features[~np.isfinite(features)] = 0
        return features

    def _numbers(self, items: Iterable[object], reading: Reading) -> np.ndarray:
        try:
            return np.asarray(items, float).reshape(self.width)
        except (ValueError, TypeError, OverflowError):
            numbers = [read.number_of(item, self.name, reading.decimal or ".") for item in items]
        if None in numbers:
            stray = list(items)[numbers.index(None)]
            raise InputError(f"The vectors of column {shown(self.name)} hold {shown(stray)}.")
        return np.array(numbers)


class LevelEncoder(ColumnEncoder):
    """A feature for each known category or token. Blank and unseen ones set none."""

    type: Literal["category", "tokens"]
    levels: tuple[str, ...]
    # Whether a job left out the rarer levels, which were then seen but not kept.
    is_cut: bool = Field(default=False, exclude_if=lambda given: not given)

    @property
    def width(self) -> int:
        return len(self.levels)

    def check_unseen(self, cells: int, examples: Iterable[object], known: bool, warn: Warn) -> None:
        """`known` says whether any value of the column was seen in training."""
        if cells and not known:
            warn(f"Column {shown(self.name)} has no value that the model has seen.")
        # Of a column that was cut short, the rarer values were seen but not kept.
        elif cells and self.type == "category" and self.width < MAX_CATEGORIES and not self.is_cut:
            warn(
                f"Column {shown(self.name)} has values that the model has not seen "
                f"({some(examples)}) in {counted(cells, 'cell')}, which count as blank."
            )

    def encode_cells(self, cells: Sequence[object], reading: Reading) -> np.ndarray:
        features, unseen = np.zeros((len(cells), self.width), np.float32), []
        for row, cell in enumerate(cells if self.type == "tokens" else self._single(cells)):
            # A token with a space in it is no list, though nothing beside it shows that.
            is_one = self.type == "category" or (isinstance(cell, str) and cell in self._places)
            for item in [cell] if is_one else read.items_of(cell):
                if (text := read.text_of(item)) in self._places:
                    features[row, self._places[text]] = 1
                elif isinstance(item, bool) and (flag := self._flags.get(item)) is not None:
                    features[row, flag] = 1
                elif text is not None:
                    unseen.append(text)
        if unseen:
            self.check_unseen(len(unseen), sorted(set(unseen)), bool(features.any()), reading.warn)
        return features

    @cached_property
    def _places(self) -> dict[str | None, int]:
        return {level: place for place, level in enumerate(self.levels)}

    @cached_property
    def _flags(self) -> dict[bool, int]:
        """Files spell a boolean in any case."""
        spelled = ((level.lower(), place) for place, level in enumerate(self.levels))
        return {word == "true": place for word, place in spelled if word in ("true", "false")}


class BlankEncoder(ColumnEncoder):
    """A feature that is 1 where a column of single values has none that `values` can read."""

    type: Literal["blank"] = "blank"
    values: ScalarEncoder

    @property
    def width(self) -> int:
        return 1

    def encode_cells(self, cells: Sequence[object], reading: Reading) -> np.ndarray:
        found = [self.values.value_of(cell, reading) for cell in self._single(cells)]
        return np.asarray(np.isnan(np.array(found, float)[:, None]), np.float32)


class CodeEncoder(ColumnEncoder):
    """A category of many values as a few numbers for each. Blank and unseen ones are zeros."""

    type: Literal["code"] = "code"
    levels: tuple[str, ...] = Field(min_length=1)
    # What each feature tells, and its number for each level.
    meanings: tuple[str, ...] = Field(min_length=1)
    numbers: tuple[tuple[float, ...], ...]

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        if list(map(len, self.numbers)) != [len(self.levels)] * len(self.meanings):
            raise ValueError("each meaning needs a number for each level")
        return self

    def __eq__(self, other: object) -> bool:
        """pydantic would compare the cached array too."""
        return isinstance(other, CodeEncoder) and self.model_dump() == other.model_dump()

    def __hash__(self) -> int:
        return hash((self.name, self.meanings))

    @property
    def width(self) -> int:
        return len(self.meanings)

    def rows_at(self, places: ArrayLike) -> np.ndarray:
        """The features of these levels, and zeros for -1."""
        return np.asarray(self._table.take(np.asarray(places, int), axis=0))

    def encode_cells(self, cells: Sequence[object], reading: Reading) -> np.ndarray:
        return self.rows_at([self._places.get(read.text_of(c), -1) for c in self._single(cells)])

    @cached_property
    def _table(self) -> np.ndarray:
        return np.pad(np.array(self.numbers, np.float32).T, [(0, 1), (0, 0)])

    @cached_property
    def _places(self) -> dict[str | None, int]:
        return {level: place for place, level in enumerate(self.levels)}


class WordEncoder(ColumnEncoder):
    """Free text as TF-IDF, with a feature for each known hash of a word."""

    type: Literal["text"] = "text"
    hashes: tuple[Annotated[int, Field(ge=0, lt=BUCKETS)], ...] = Field(min_length=1)
    idfs: tuple[Annotated[float, Field(gt=0)], ...]

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        if len(self.hashes) != len(self.idfs):
            raise ValueError("each hash needs one IDF")
        return self

    @property
    def width(self) -> int:
        return len(self.hashes)

    def check_words(self, written: int, known: int, warn: Warn) -> None:
        if written and not known:
            warn(f"Column {shown(self.name)} has no word that the model has seen.")

    def encode_cells(self, cells: Sequence[object], reading: Reading) -> np.ndarray:
        written = [read.word_hashes(read.text_of(cell) or "") for cell in self._single(cells)]
        known = self._known
        counts = Counter((r, *known[h]) for r, row in enumerate(written) for h in row if h in known)
        self.check_words(sum(map(len, written)), len(counts), reading.warn)
        features = np.zeros((len(cells), self.width), np.float32)
        if counts:
            rows, places, idfs = map(np.array, zip(*counts, strict=True))
            features[rows, places] = tf_idf(np.array([*counts.values()], np.float32), idfs, rows)
        return features

    @cached_property
    def _known(self) -> dict[int, tuple[int, float]]:
        return dict(zip(self.hashes, enumerate(self.idfs), strict=True))


def tf_idf(counts: np.ndarray, idfs: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """(1 + log count) * IDF for each entry of a sparse matrix, in rows of unit length."""
    values = (1 + np.log(counts)) * idfs
    return np.asarray(values / np.sqrt(np.bincount(rows, values**2))[rows], np.float32)


# A sentence encoder needs torch, so the runtime takes its embeddings as vectors.
Encoder: TypeAlias = Annotated[
    ScalarEncoder | VectorEncoder | LevelEncoder | WordEncoder | BlankEncoder | CodeEncoder,
    Field(discriminator="type"),
]
