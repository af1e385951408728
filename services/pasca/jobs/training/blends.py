"""A job's side of blending: having models compared, and a blend of them scored."""

import hashlib
import math
from collections.abc import Sequence

from pasca.jobs.context import Task
from pasca.jobs.training.tasks import BlendResult, BlendTask, CompareTask
from pasca.jobs.training.trainer import Trainer
from pasca.jobs.trial_view import trial_number
from pasca.jobs.waiting import gather
from pasca.model_id import ModelId
from pasca.sgap.choosing import Comparison
from pasca.sgap.records import Member, ModelRecord


def compared(
    trainer: Trainer, candidates: Sequence[ModelRecord], most_members: int, deadline: float
) -> Comparison | None:
    """None if that came to nothing.

    A job that runs again over the same trials gets the same answer, though it may name models
    whose weights have been discarded since.
    """
    task = CompareTask(
        dataset=trainer.dataset,
        sharding=trainer.tiling,
        candidates={model.id: model.design for model in candidates},
        metric=trainer.goal.metric,
        most_members=most_members,
    )
    trials = sum(bool(trial_number(each)) for each in trainer.job.tasks.values())
    trainer.job.submit(key := f"compare{trials}", "compare", task)
    done = gather(trainer.job, [key], "Comparing", deadline)
    return Comparison.model_validate(done[0].result) if done else None


def blended(
    trainer: Trainer,
    recipe: Sequence[Member],
    trainings: Sequence[Sequence[ModelRecord]],
    kept: int,
    deadline: float = math.inf,
) -> list[ModelRecord]:
    """A blend for each training of the recipe's members, or none unless all could be scored.

    The first `kept` leave their weights. Latencies are the sums of the members'.
    """
    job, goal, planned = trainer.job, trainer.goal, {}
    for place, models in enumerate(trainings):
        members = [
            member.model_copy(update={"id": model.id, **dict(model.design)})
            for member, model in zip(recipe, models, strict=True)
        ]
        task = BlendTask(
            dataset=trainer.dataset,
            sharding=trainer.tiling,
            members=members,
            metric=goal.metric,
            positive=goal.positive,
            keep_weights=place < kept,
        )
        job.submit(key := _key(task), "blend", task)
        planned[key] = models
    if len(done := gather(job, list(planned), "Blending", deadline)) < len(planned):
        return []
    return [_record(job.id, task, planned[task.key]) for task in done]


def _key(task: BlendTask) -> str:
    """A search that is extended meets other models, and must not find an earlier answer."""
    content = task.model_dump_json(exclude={"dataset", "sharding"})
    return "blend" + hashlib.sha256(content.encode()).hexdigest()[:6]


def _record(job_id: str, task: Task, models: Sequence[ModelRecord]) -> ModelRecord:
    found = dict(BlendResult.model_validate(task.result))
    del found["traffic"]
    summed = ("latency_ms", "cost", "parameters", "train_time")
    totals = {name: sum(getattr(model, name) for model in models) for name in summed}
    own = {"id": str(ModelId(job_id, task.key)), "retrained": None}
    return models[0].model_copy(update=found | totals | own)
