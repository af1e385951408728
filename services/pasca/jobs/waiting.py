"""Waiting for a job's tasks."""

import math
from collections.abc import Sequence

from pasca.errors import JobFailedError
from pasca.jobs.context import JobContext, Progress, Task


def gather(
    job: JobContext,
    keys: Sequence[str],
    stage: str,
    deadline: float = math.inf,
    best_score: float | None = None,
) -> list[Task]:
    """The tasks that succeed before the job has run for `deadline` seconds."""
    started, done_before = job.elapsed(), sum(job.tasks[key].ended for key in keys)
    while (done := sum(job.tasks[key].ended for key in keys)) < len(keys):
        if job.elapsed() >= deadline:
            job.withdraw(keys)
            break
        left = seconds_left(job.elapsed() - started, done - done_before, len(keys) - done)
        job.publish(
            Progress(
                stage=stage, done=done, total=len(keys), best_score=best_score, seconds_left=left
            )
        )
        job.wait(deadline - job.elapsed())
    tasks = (job.tasks[key] for key in keys if key in job.tasks)
    return [task for task in tasks if task.state == "succeeded"]


def gather_all(job: JobContext, keys: Sequence[str], stage: str) -> list[Task]:
    """The tasks, every one of which the job needs."""
    tasks = gather(job, keys, stage)
    if errors := [job.tasks[key].error for key in keys if job.tasks[key].error]:
        raise JobFailedError(errors[0])
    return tasks


def seconds_left(seconds: float, done: int, remaining: int) -> float | None:
    return seconds / done * remaining if done else None
