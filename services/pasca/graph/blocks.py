"""The columns that come ready beside a graph's features, which no hop passes over."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

# Each is also a field of an architecture.
Extra = Literal["blanks", "codes", "fastrp"]
# With the words that describe it.
EXTRAS: dict[Extra, str] = {"blanks": "blank marks", "codes": "codes", "fastrp": "FastRP"}
# A path's columns by its place, or an extra's by its name. A training reads `held_out_codes` in
# place of `codes`.
Block = int | Extra | Literal["held_out_codes"]


class BlockSize(BaseModel):
    """A block's columns, and the multiply-adds and the time that they took for all nodes."""

    model_config = ConfigDict(frozen=True)

    width: int
    work: int = 0
    milliseconds: float = 0.0
