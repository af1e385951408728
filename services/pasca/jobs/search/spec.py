"""What a search is."""

from typing import Any, Literal

from pydantic import Field, field_validator

from pasca.jobs.training.spec import TrainingSpec
from pasca.jobs.trials.spec import SearchOptions
from pasca.sgap.records import MAX_MEMBERS, ObjectiveName


class SearchSpec(SearchOptions, TrainingSpec):
    runner = "pasca.jobs.search.run"
    results = ("front.csv", "trials.csv", "report.html")

    space: Literal["default", "paper"] | dict[str, Any] = Field(
        "default", description="default, paper, or a file that narrows or pins fields."
    )
    objectives: tuple[ObjectiveName, ...] = Field(
        ("error", "latency"),
        description="Two or three of error, latency, cost, parameters and train_time.",
    )
    max_latency_ms: float | None = Field(None, gt=0, description="Keep to models this fast.")
    blend: int = Field(
        4,
        ge=0,
        le=MAX_MEMBERS,
        description="The most finalists to blend into one model; 0 for no blend. The paper's "
        "space has none.",
    )

    @property
    def is_paper(self) -> bool:
        return (self.space if isinstance(self.space, str) else self.space.get("base")) == "paper"

    @field_validator("objectives", mode="before")
    @classmethod
    def _split_at_commas(cls, given: object) -> object:
        return given.lower().replace(",", " ").split() if isinstance(given, str) else given

    @field_validator("objectives")
    @classmethod
    def _two_or_three(cls, names: tuple[ObjectiveName, ...]) -> tuple[ObjectiveName, ...]:
        if len(names) not in (2, 3) or len(set(names)) < len(names):
            raise ValueError("it should name two or three different objectives")
        return names
