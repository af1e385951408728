"""The options of every search."""

from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from pasca.jobs.spec import JobSpec
from pasca.validation import Seconds

MAX_TRIALS = 10_000
MAX_SEEDS = 100
MAX_FINALISTS = 100
# How many finalists can count as close.
MOST_CLOSE = 2


class SearchOptions(JobSpec):
    default_trials: ClassVar[int] = 40

    trials: int | None = Field(
        None,
        ge=1,
        le=MAX_TRIALS,
        description=f"Trainings to run. Default: {default_trials}, or what `time_limit` allows.",
    )
    time_limit: Seconds | None = Field(
        None, gt=0, description="End with the front so far after, say, 90s or 10m."
    )
    strategy: Literal["ehvi", "random"] = Field("ehvi", description="How trials are chosen.")
    finalists: int = Field(
        5,
        ge=0,
        le=MAX_FINALISTS,
        description="Best models to retrain beside the baselines; 0 for none.",
    )
    seeds: int = Field(3, ge=1, le=MAX_SEEDS, description="Retrainings of each finalist.")
    retrain: Literal["close", "all"] = Field(
        "close",
        description="Which finalists get further seeds after their first: close for the best two, "
        "or all. Giving `finalists` or `seeds` implies all.",
    )

    @model_validator(mode="after")
    def _take_numbers_at_their_word(self) -> Self:
        if (
            "retrain" not in self.model_fields_set
            and {"finalists", "seeds"} & self.model_fields_set
        ):
            self.__dict__["retrain"] = "all"
        return self

    @property
    def most_trials(self) -> int:
        return self.trials or (MAX_TRIALS if self.time_limit else self.default_trials)

    @property
    def most_tasks(self) -> int:
        return max(self.most_trials, self.finalists * self.seeds)
