"""What a train job is."""

from typing import Any

from pydantic import Field, field_validator

from pasca.jobs.training.spec import TrainingSpec
from pasca.jobs.trials.spec import MAX_SEEDS, MAX_TRIALS
from pasca.sgap.architecture import PRESETS, Architecture
from pasca.sgap.records import MAX_MEMBERS, Member


class TrainSpec(TrainingSpec):
    runner = "pasca.jobs.train.run"

    arch: Architecture = Field(
        description=f"One of {', '.join(PRESETS)}, or a file of an architecture's fields."
    )
    settings: dict[str, Any] = Field({}, description="Settings that replace the usual ones.")
    members: tuple[Member, ...] = Field(
        (),
        max_length=MAX_MEMBERS,
        description="Train these and blend them, as a search's blend lists them. `arch` is then "
        "the first one's.",
    )
    seeds: int = Field(1, ge=1, le=MAX_SEEDS, description="Trainings to average over.")
    tune: int = Field(
        0, ge=0, le=MAX_TRIALS, description="Trials that tune the training settings first."
    )

    @property
    def most_tasks(self) -> int:
        return max(self.seeds * max(1, len(self.members)), self.tune)

    @field_validator("arch", mode="before")
    @classmethod
    def _look_up_preset(cls, given: Any) -> Any:
        if isinstance(given, str) and given.lower() not in PRESETS:
            raise ValueError(f"it should be a file or one of {', '.join(PRESETS)}")
        return PRESETS[given.lower()] if isinstance(given, str) else given
