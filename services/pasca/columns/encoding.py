"""Fitted encoders, which turn a graph's columns into features and are stored with a model.

The runtime defines them. Here they learn to read whole columns.
"""

from collections.abc import Mapping
from typing import Annotated, Literal, TypeAlias

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, ConfigDict, Field

from pasca.columns import sentences, words
from pasca.columns.dates import parse_dates
from pasca.columns.lists import as_lists, as_vectors, is_list, tokens_of
from pasca.columns.matrix import Indices, Matrix, indicators, stack, take_rows
from pasca.columns.values import Parsed, as_text, parse_booleans, parse_numbers, positions
from pasca.errors import InputError
from pasca.phrases import shown, some
from pasca.tables.findings import Findings
from pasca.tables.names import name_key
from pasca.tables.options import ImportOptions
from pasca_runtime import encoders

# A column as it was read, a cell for each node. Long vectors are already a matrix.
Cells: TypeAlias = pa.Array | Matrix

# How far one sentence encoder's numbers may differ between machines.
_ROUNDING = 2e-3


def take_cells(column: Cells, rows: Indices) -> Cells:
    """These rows of a column, with a blank for row -1."""
    if isinstance(column, pa.Array):
        return column.take(pa.array(rows, mask=rows < 0))
    return take_rows(column, rows)


def scalars(column: Cells, name: str) -> pa.Array:
    if not isinstance(column, pa.Array) or is_list(column):
        raise encoders.not_single(name)
    return column


def prose(column: Cells, name: str) -> pa.Array:
    return as_text(scalars(column, name))


class ScalarEncoder(encoders.ScalarEncoder):
    def encode(self, column: Cells, options: ImportOptions, findings: Findings) -> Matrix:
        return self.scale(self.parse(column, options), findings)

    def parse(self, column: Cells, options: ImportOptions) -> Parsed:
        cells = scalars(column, self.name)
        if self.type == "date":
            parsed, _ = parse_dates(cells, self.name, options.date_order or self.date_order)
        elif self.type == "boolean":
            parsed = parse_booleans(cells)
            if parsed.strays:
                # A count that was only ever 0 or 1 may be 2 in a later graph.
                numbers = parse_numbers(cells, self.name, options.decimal)
                parsed = min(parsed, numbers, key=lambda reading: reading.strays)
        else:
            parsed = parse_numbers(cells, self.name, options.decimal)
        return parsed

    def check(self, parsed: Parsed, findings: Findings) -> None:
        """Warn of cells of another kind, or raise InputError if they are the most."""
        self.check_strays(parsed.strays, parsed.filled, parsed.example, findings.warn_of_cells)

    def scale(self, parsed: Parsed, findings: Findings) -> Matrix:
        self.check(parsed, findings)
        return encoders.standardised(parsed.values, *self.scales)[:, None]


class VectorEncoder(encoders.VectorEncoder):
    def encode(self, column: Cells, options: ImportOptions, findings: Findings) -> Matrix:
        if isinstance(column, pa.Array):
            return as_vectors(as_lists(column), self.name, self.width, options.decimal)
        if column.shape[1] != self.width:
            raise InputError(
                f"Column {shown(self.name)} holds vectors of {column.shape[1]:,} numbers, and the "
                f"model expects {self.width:,}."
            )
        return column


class LevelEncoder(encoders.LevelEncoder):
    def encode(self, column: Cells, options: ImportOptions, findings: Findings) -> Matrix:
        nodes = len(column) if isinstance(column, pa.Array) else column.shape[0]
        if self.type == "tokens":
            rows, text = tokens_of(column)
        else:
            rows, text = np.arange(nodes), as_text(scalars(column, self.name))
        places = positions(text, pa.array(self.levels, pa.string()))
        known = places >= 0
        unseen = text.filter(~known).drop_null()
        examples = unseen.unique().sort() if self.type == "category" else ()
        self.check_unseen(len(unseen), examples, bool(known.any()), findings.warn_of_cells)
        return indicators(rows[known], places[known], (nodes, self.width))


class BlankEncoder(encoders.BlankEncoder):
    values: ScalarEncoder

    def encode(self, column: Cells, options: ImportOptions, findings: Findings) -> Matrix:
        return np.isnan(self.values.parse(column, options).values)[:, None].astype(np.float32)


class CodeEncoder(encoders.CodeEncoder):
    def encode(self, column: Cells, options: ImportOptions, findings: Findings) -> Matrix:
        return self.rows_at(self.places_of(column))

    def places_of(self, column: Cells) -> np.ndarray:
        return positions(prose(column, self.name), pa.array(self.levels, pa.string()))


class WordEncoder(encoders.WordEncoder):
    def encode(self, column: Cells, options: ImportOptions, findings: Findings) -> Matrix:
        counts = words.word_counts(prose(column, self.name), f"column {shown(self.name)}")
        features = words.tf_idf(counts, self.hashes, self.idfs)
        self.check_words(counts.nnz, features.nnz, findings.warn_of_cells)
        return features


class SentenceEncoder(encoders.ColumnEncoder):
    """Free text as the embeddings of a pretrained model, whose weights are not stored here."""

    type: Literal["sentences"] = "sentences"
    given: str  # The option `text_encoder`, which may have been a relative path.
    model: str
    width: int = Field(gt=0)
    # The start of the model's embedding of a fixed sentence.
    fingerprint: tuple[float, ...]

    def encode(self, column: Cells, options: ImportOptions, findings: Findings) -> Matrix:
        model, asked = self.model, options.text_encoder
        if findings.predicting and asked and asked != self.given:
            model = sentences.located(asked)
        found = sentences.fingerprint(model)
        pairs = zip(found, self.fingerprint, strict=False)
        if len(found) != self.width or any(abs(new - old) > _ROUNDING for new, old in pairs):
            raise InputError(
                f"The sentence encoder {model!r} is not the one that column {shown(self.name)} "
                "was trained with: give a copy of that as `text_encoder`, or train again."
            )
        return sentences.embeddings(model, prose(column, self.name), f"column {shown(self.name)}")


Encoder: TypeAlias = (
    ScalarEncoder
    | VectorEncoder
    | LevelEncoder
    | WordEncoder
    | SentenceEncoder
    | BlankEncoder
    | CodeEncoder
)


class FeatureEncoding(BaseModel):
    """The encoders of a graph's feature columns, in the order of their features."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    columns: tuple[Annotated[Encoder, Field(discriminator="type")], ...] = ()

    @property
    def width(self) -> int:
        return sum(encoder.width for encoder in self.columns)

    def slices(self) -> dict[str, slice]:
        """Which features each column became."""
        ends = np.cumsum([encoder.width for encoder in self.columns]).tolist()
        return {
            encoder.name: slice(end - encoder.width, end)
            for encoder, end in zip(self.columns, ends, strict=True)
        }

    def names(self) -> list[str]:
        """A name for each feature, such as `age`, `plan = basic` or `embedding[3]`."""
        names: list[str] = []
        for each in self.columns:
            if isinstance(each, LevelEncoder):
                sign = "=" if each.type == "category" else "has"
                names += (f"{each.name} {sign} {level}" for level in each.levels)
            elif isinstance(each, ScalarEncoder):
                names.append(each.name)
            elif isinstance(each, BlankEncoder):
                names.append(f"{each.name} is blank")
            elif isinstance(each, CodeEncoder):
                names += (f"{each.name}: {meaning}" for meaning in each.meanings)
            else:
                names += (f"{each.name}[{place}]" for place in range(each.width))
        return names

    def encode(
        self, columns: Mapping[str, Cells], nodes: int, options: ImportOptions, findings: Findings
    ) -> Matrix:
        by_key = {name_key(name): column for name, column in columns.items()}
        if missing := [e.name for e in self.columns if name_key(e.name) not in by_key]:
            raise InputError(
                f"The model needs the feature column{'s' * (len(missing) > 1)} {some(missing, 8)}, "
                "which this graph lacks."
            )
        blocks = [e.encode(by_key[name_key(e.name)], options, findings) for e in self.columns]
        return side_by_side(blocks, nodes)


def side_by_side(blocks: list[Matrix], nodes: int) -> Matrix:
    return stack(blocks, axis=1) if blocks else np.zeros((nodes, 0), np.float32)
