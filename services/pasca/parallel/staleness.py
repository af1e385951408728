"""How out of date the gradients of a team's training were."""

from pydantic import BaseModel, ConfigDict


class Staleness(BaseModel):
    """A gradient's staleness is the number of updates between its worker's pull and its push."""

    model_config = ConfigDict(frozen=True)

    mean: float
    most: int
    bound: int
    rejected: int  # Pushes that were staler than the bound, and so not applied.
    # The applied pushes of each worker, which shows one that took no part.
    pushes: list[int]
