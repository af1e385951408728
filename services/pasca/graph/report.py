"""What an import found: the document behind `pasca inspect`."""

from dataclasses import dataclass, field

from pydantic import BaseModel, Field


class ColumnReading(BaseModel):
    """How one column of the nodes, labels or features table was read."""

    name: str
    read_as: str = Field(description="A column type, or id, label, split, ignored or left out.")
    features: int = Field(default=0, description="How many features it became.")
    blanks: int = 0
    detail: str = ""


class ClassCount(BaseModel):
    """How many nodes have one class, in all and in each part of the split."""

    name: str
    nodes: int
    train: int
    val: int
    test: int


class SplitSizes(BaseModel):
    """Labelled nodes in each part, and where the split came from: given, stratified or time."""

    source: str
    train: int
    val: int
    test: int


class Degrees(BaseModel):
    """Neighbours per node."""

    min: int
    median: float
    mean: float
    max: int


class Join(BaseModel):
    """How a labels or features file matched the nodes."""

    table: str
    ids: int = Field(description="Distinct ids in the file.")
    matched: int = Field(description="Those that are nodes of the graph.")


class ImportReport(BaseModel):
    """Counts, readings and doubts. Notes say what was done; warnings, what looks wrong."""

    nodes: int
    edges: int = Field(description="Distinct pairs, without self-loops.")
    features: int
    classes: int
    labelled: int
    isolated: int
    weighted: bool
    class_balance: list[ClassCount]
    split: SplitSizes
    homophily: float | None = Field(
        description="The share of edges between labelled nodes that stay within one class."
    )
    chance_homophily: float | None = Field(description="That share if edges ignored classes.")
    degrees: Degrees
    columns: list[ColumnReading]
    joins: list[Join]
    notes: list[str]
    warnings: list[str]


@dataclass
class Findings:
    """What the stages of an import have to say, gathered for the report."""

    columns: list[ColumnReading] = field(default_factory=list)
    joins: list[Join] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
