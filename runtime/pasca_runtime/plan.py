"""What a snapshot says of its model and its tables. The arrays that it names lie beside it.

Every later release must read these, so a new field needs a default that keeps the old meaning.
"""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from pasca_runtime.encoders import Encoder, Range
from pasca_runtime.outputs import Outputs
from pasca_runtime.spellings import DateOrder

OperatorName = Literal["aug_na", "symmetric", "triangle", "neighbours"]
Scaling = Literal["none", "row", "standard"]


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Powers(_Part):
    """P^k X for k up to the steps, mixed into hops by `hops.mixing`, and then pooled.

    If there is a `hops.projection`, X is multiplied by it first. For a gate, its last column gives
    the scores. Without an operator, this is X alone.
    """

    kind: Literal["powers"] = "powers"
    operator: OperatorName | None
    pooling: Literal["side_by_side", "max", "gated"] = "side_by_side"


class Horner(_Part):
    """X W_0 + P (X W_1 + P (X W_2 + ...)), with the blocks W in `hops.projection`, last first."""

    kind: Literal["horner"] = "horner"
    operator: OperatorName


class Neighbourhood(_Part):
    """The degree, and perhaps the neighbours' extremes and moments."""

    kind: Literal["neighbourhood"] = "neighbourhood"
    statistics: Literal["degree", "extremes", "moments"]


class Labels(_Part):
    """The mean of the known labels at each hop, and the share of nodes that have one."""

    kind: Literal["labels"] = "labels"


class Extra(_Part):
    """Columns that are stored under this name: from a row's own cells, or else an embedding."""

    kind: Literal["extra"] = "extra"
    name: Literal["blanks", "codes", "fastrp"]


Input = Powers | Horner | Neighbourhood | Labels | Extra


class Steps(_Part):
    """What one model does with its own arrays, from features to outputs."""

    scaling: Scaling
    inputs: tuple[Annotated[Input, Field(discriminator="kind")], ...]
    # How many of the plan's paths it reads, if not all.
    path_count: int | None = None
    # Of a network. 0 stands for trees.
    layers: int
    is_residual: bool = False
    correction: float = 0.0
    smoothing: OperatorName | None = None
    # Of its evidence, in a blend.
    factor: float = 1.0


class Message(_Part):
    """What a table's rows send along a path: a series for each narrow feature, and a wide part."""

    table: str
    narrow: tuple[Encoder, ...]
    # The narrow columns whose blanks are a series of their own.
    marked: tuple[str, ...]
    wide: tuple[Encoder, ...]
    # Column j of the wide part is added to column j % wide_width.
    wide_width: int


class Path(_Part):
    """Statistics of the rows at the end of a route. A step is a table, a link and `backward`."""

    route: tuple[tuple[tuple[str, str, bool], ...], ...]
    message: int
    windows: tuple[float, ...]
    most_followed: int | None
    has_distinct: bool
    ages: int
    is_averaged: bool
    # For each series, which of its means, sums, minimum, maximum and latest value are columns.
    statistics: tuple[tuple[int, ...], ...]


class Table(_Part):
    """A table to which a request may add rows."""

    # Its stored rows. For the target table, those are the nodes.
    size: int
    id: str | None = None
    # The table that each link names, and the other names under which a row may give the link.
    links: dict[str, str] = {}
    aliases: dict[str, tuple[str, ...]] = {}
    time: str | None = None
    weight: str | None = None
    # The columns whose sum is the weight, in a row that does not give it.
    weight_parts: tuple[str, ...] = ()
    undirected: bool = False
    ranges: dict[str, Range] = {}


class Condition(_Part):
    """One comparison of `keep_edges`."""

    column: str
    sign: Literal["=", "!=", "<", "<=", ">", ">="]
    value: str


class Plan(Steps):
    """A model, as steps over the stored state of a graph."""

    # The further members of a blend. The arrays of the first of them start with `member1.`.
    others: tuple[Steps, ...] = ()

    tables: dict[str, Table]
    target: str
    # The column whose value is the table of an edge's row.
    edge_type: str | None = None
    keep_edges: tuple[Condition, ...] = ()
    # Whether a repeated pair adds to a stored edge's weight, as a table's row does, or replaces it.
    is_linked: bool = False
    is_weighted: bool = False
    mean_weight: float = 1.0
    decimal: Literal[".", ","] | None = None
    date_order: DateOrder | None = None
    clock: Literal["date", "number"] | None = None
    time: float = 0.0

    encoders: tuple[Encoder, ...]
    # The columns of a FastRP embedding, which follow the encoded ones.
    structure: int = 0
    extras: dict[str, tuple[Encoder, ...]] = {}
    messages: tuple[Message, ...] = ()
    paths: tuple[Path, ...] = ()
    outputs: Outputs


class Agreement(_Part):
    """How often nodes that were taken out, and sent back as new, got their whole-graph answer."""

    nodes: int
    same: float = Field(description="For a number: within a tenth of the labels' deviation.")
    mean_difference: float = Field(description="Of the outputs, without their sign.")


class Facts(_Part):
    """What `pasca snapshot` found, for users to read."""

    model: str
    nodes: int
    at: str | None = Field(None, description="The time as of which a dated graph was taken.")
    agreement: Agreement | None = None
    new_node_ms: float | None = Field(None, description="The median, from raw row to answer.")
    warnings: tuple[str, ...] = ()
