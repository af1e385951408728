"""A graph, ready for training or prediction."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
from numpy.typing import NDArray

from pasca.columns.encoding import Cells, FeatureEncoding
from pasca.columns.matrix import Matrix
from pasca.errors import InputError
from pasca.graph.linked import LinkedTables, Moments
from pasca.graph.report import ImportReport
from pasca.phrases import shown
from pasca.tables.findings import Findings
from pasca.tables.options import ImportOptions
from pasca.targets.kinds import Targets

NO_SPLIT, TRAIN, VAL, TEST = range(4)


@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """The nodes that are predicted, ordered by id: shorter first, then by text.

    `adjacency` merges every edge between them, whatever its direction or type. Where labels have
    times, a node is an id at one time, and there are no such edges, since they would mix times.
    """

    ids: pa.Array
    # Node indices in the order of the user's nodes table.
    file_order: NDArray[np.int32]
    # Symmetric, with sorted indices and no self-loops.
    adjacency: sp.csr_array
    weighted: bool
    features: Matrix
    target: Targets
    # A row for each node, in the target's form.
    labels: np.ndarray
    split: NDArray[np.int8]
    encoding: FeatureEncoding
    options: ImportOptions
    report: ImportReport
    # Every column that could be a feature, as it was read: another encoding may want any of them.
    columns: Mapping[str, Cells]
    # None for a plain graph, which is all in `adjacency`.
    linked: LinkedTables | None = None
    # None where the nodes are the target table's rows, as of the latest time.
    moments: Moments | None = None
    # The features under further encodings, where `columns` lacks some nodes' rows.
    encoded: Mapping[FeatureEncoding, Matrix] = field(default_factory=dict)

    def __repr__(self) -> str:
        report = self.report
        classes = f", classes={report.classes}" if report.classes else ""
        return (
            f"Graph(nodes={report.nodes}, edges={report.edges}, features={report.features}, "
            f"task={report.task!r}{classes})"
        )

    @property
    def classes(self) -> tuple[str, ...]:
        return self.target.names

    @property
    def trained_classes(self) -> int:
        """How many of `classes`, from the first, a training or validation node has."""
        return len(self.target.for_model().names)

    @property
    def has_text(self) -> bool:
        """Whether any of its tables has a column that is read as text."""
        tables = self.linked.tables.values() if self.linked else ()
        encodings = (self.encoding, *(table.encoding for table in tables))
        return any(e.type in ("text", "sentences") for each in encodings for e in each.columns)

    def rows(self, part: int) -> NDArray[np.int64]:
        """The labelled nodes of TRAIN, VAL or TEST."""
        return np.flatnonzero((self.split == part) & self.target.known(self.labels)).astype(
            np.int64
        )

    def features_for(self, encoding: FeatureEncoding) -> Matrix:
        """This graph's columns under a model's stored encoders. Warns of misfit cells."""
        if encoding == self.encoding:
            return self.features
        if self.encoded and encoding in self.encoded:
            return self.encoded[encoding]
        findings = Findings()
        features = encoding.encode(self.columns, len(self.ids), self.options, findings)
        for doubt in findings.warnings:
            warnings.warn(doubt, stacklevel=2)
        return features

    def require_trainable(self) -> None:
        """Raise InputError unless a model can be trained and validated on this graph."""
        if not self.target.known(self.labels).any():
            raise InputError(
                f"No node has a label in column {shown(self.options.label)}: name the column with "
                "`label`, or a file of labels with `labels`."
            )
        if len(train := self.rows(TRAIN)):
            self.target.require_trainable(self.labels[train])
        for part, name, word in ((TRAIN, "training", "train"), (VAL, "validation", "val")):
            if not len(self.rows(part)):
                fix = (
                    f"mark some as {word!r} in column {shown(self.options.split)}, or `ignore` "
                    "that column to have a split made"
                    if self.report.split.source == "given"
                    else "label more nodes"
                )
                raise InputError(f"There are no labelled {name} nodes: {fix}.")
