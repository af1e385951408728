"""The tasks that compare trained models and blend them, as a worker runs them."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from pasca.graph.graph import VAL
from pasca.jobs.context import TaskContext
from pasca.jobs.training.tasks import BlendResult, BlendTask, CompareTask
from pasca.jobs.training.trial import Document, opened
from pasca.jobs.training.workspace import Workspace
from pasca.jobs.trials.models import task_key
from pasca.sgap.architecture import Design
from pasca.sgap.blend import Blend
from pasca.sgap.choosing import Jury
from pasca.sgap.pipeline import Pipeline
from pasca.targets.metrics import Metric
from pasca.targets.target import Scorer

# Of one model's validation outputs. Beyond this, rows are sampled.
_MOST_NUMBERS = 2**16


def compare(spec: Document, context: TaskContext) -> Document:
    task = CompareTask.model_validate(spec)
    with opened(task, context) as space:
        jury, rows = _jury(task.metric, space)
        outputs = {
            model_id: _rows_of(_trained(model_id, design, space), rows, space)
            for model_id, design in task.candidates.items()
        }
    return jury.compare(outputs, task.most_members).model_dump()


def blend(spec: Document, context: TaskContext) -> Document:
    """Sharpness is fitted anew, since it depends on where each training happened to stop."""
    task = BlendTask.model_validate(spec)
    with opened(task, context) as space:
        (jury, rows), target = _jury(task.metric, space), space.target
        trained = [_trained(str(each.id), each.design, space) for each in task.members]
        members = [
            member.model_copy(update={"sharpness": jury.sharpness(_rows_of(each, rows, space))})
            for member, each in zip(task.members, trained, strict=True)
        ]
        model = Blend.of(trained, [member.factor for member in members])
        with space.scored_outputs(model) as blocks:

            def soft() -> Iterator[Tensor]:
                """The further column of ones, where the target's soft predictions have one."""
                padding = 0, target.soft_width - target.outputs
                return (torch.nn.functional.pad(block, padding, value=1) for block in blocks())

            judge = space.judge(Scorer(target, task.metric, task.positive))
            val, test, threshold, thresholds = judge(soft)
        if task.keep_weights:
            context.upload(model.weights())
        return BlendResult(
            members=members,
            val_score=val,
            test_score=test,
            threshold=threshold,
            thresholds=thresholds,
            traffic=space.traffic,
        ).model_dump()


def _jury(metric: Metric, space: Workspace) -> tuple[Jury, np.ndarray]:
    """With the places of its rows among the scored nodes."""
    (rows,) = (space.split[space.scored] == VAL).nonzero()
    rows = space.in_stored_order(rows)[:: -(-len(rows) * space.target.outputs // _MOST_NUMBERS)]
    return Jury(space.target.task, metric, space.perfect_outputs(space.scored[rows])), rows


def _trained(model_id: str, design: Design, space: Workspace) -> Pipeline:
    space.context.check()
    return space.trained(design, space.context.download(task_key(model_id)))


def _rows_of(model: Pipeline, rows: np.ndarray, space: Workspace) -> np.ndarray:
    """These of the scored nodes' outputs, which are never held whole."""
    found, start = np.empty((len(rows), space.target.outputs), np.float32), 0
    with space.scored_outputs(model) as blocks:
        for block in blocks():
            inside = (start <= rows) & (rows < start + len(block))
            found[inside] = block.numpy(force=True)[rows[inside] - start]
            start += len(block)
    return found
