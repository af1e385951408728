"""The node models of the default space: quick trials come first, and the finalists are blended."""

from collections.abc import Sequence

from pasca.jobs.context import Task
from pasca.jobs.search.spec import SearchSpec
from pasca.jobs.training.blends import blended, compared
from pasca.jobs.training.family import NodeModels, design_at
from pasca.jobs.training.trainer import Trainer
from pasca.jobs.trials.family import Blended
from pasca.jobs.trials.models import summarise, task_key
from pasca.jobs.trials.spec import MOST_CLOSE
from pasca.model_id import ModelId
from pasca.sgap.architecture import Design
from pasca.sgap.choosing import CONSENSUS_ROWS, Comparison
from pasca.sgap.records import Member, ModelRecord
from pasca.sgap.space import Choices
from pasca.sgap.stages import forward_cost, parameter_count, trial_effort
from pasca.suggest.space import Point
from pasca.targets.metrics import higher_is_better


class ThriftyModels(NodeModels):
    def __init__(
        self, trainer: Trainer, choices: Choices, initial: Sequence[Point], spec: SearchSpec
    ) -> None:
        super().__init__(trainer, choices, initial)
        self._spec = spec
        self._expense = parameter_count if "parameters" in spec.objectives else forward_cost
        self.effort = lambda point: trial_effort(design_at(point), self._shape, trainer.train_rows)
        self._comparison = Comparison(order=[], members={}, beats=[])
        # By task: whether it has hops, its expense, and its best score before smoothing.
        self._rivals: dict[str, tuple[bool, int, float]] = {}

    def shortlist(
        self, leading: Sequence[ModelRecord], count: int, deadline: float
    ) -> list[ModelRecord]:
        """The members of the proposed blend, and then the best of the others."""
        most = min(count, self._spec.blend)
        if len(leading) < 2 or not (found := compared(self._trainer, leading, most, deadline)):
            return super().shortlist(leading, count, deadline)
        self._comparison = found
        chosen = list(dict.fromkeys([*found.members, *found.order]))[:count]
        return [self._model(model_id) for model_id in found.order if model_id in chosen]

    def favourites(self) -> list[str]:
        has_few_labels = self._trainer.validation_rows <= CONSENSUS_ROWS
        return self._comparison.order[:MOST_CLOSE] if has_few_labels else []

    def blend(
        self, finalists: Sequence[ModelRecord], deadline: float
    ) -> Blended[ModelRecord] | None:
        by_id, proposed = {model.id: model for model in finalists}, self._comparison.members
        if len(proposed) < 2 or proposed.keys() - by_id.keys():
            return None
        own = [by_id[model_id] for model_id in proposed]
        recipe = [Member(**dict(model.design), share=proposed[model.id]) for model in own]
        if not (fresh := self._retrainings()):
            return None
        if not (blends := blended(self._trainer, recipe, [own, *fresh], 1, deadline)):
            return None
        model, best = (
            blends[0].model_copy(update={"retrained": summarise(blends[1:])}),
            finalists[0],
        )
        wins = best.id in self._comparison.beats and model.mean_error < best.mean_error
        return Blended(model, proposed, wins)

    def _model(self, model_id: str) -> ModelRecord:
        models = self.models_of(self._trainer.job.tasks[task_key(model_id)])
        return next(model for model in models if model.id == model_id)

    def _blended_names(self) -> list[str]:
        return [ModelId.parse(model_id).within_job for model_id in self._comparison.members]

    def _retrainings(self) -> list[list[ModelRecord]]:
        """The members under each fresh seed that all of them were given."""
        tasks, found = self._trainer.job.tasks, []
        for seed in range(1, self._spec.seeds + 1):
            runs = [tasks.get(f"{name}-s{seed}") for name in self._blended_names()]
            if all(task and task.state == "succeeded" for task in runs):
                found.append([self.models_of(task)[0] for task in runs if task])
        return found

    def _rival_score(self, design: Design, seen: Sequence[Task]) -> float | None:
        """Smoothing lifts a model without hops far more, so those compare only with each other."""
        best_of = max if higher_is_better(self._trainer.goal.metric) else min
        for task in seen:
            if task.result and task.key not in self._rivals:
                score = best_of(check["val_score"] for check in task.result["curve"])
                trained = Design.model_validate(task.spec["design"])
                self._rivals[task.key] = *self._standing(trained), score
        has_hops, expense = self._standing(design)
        rivals = (self._rivals[task.key] for task in seen if task.result)
        scores = (score for hops, spent, score in rivals if hops == has_hops and spent <= expense)
        return best_of(scores, default=None)

    def _standing(self, design: Design) -> tuple[bool, int]:
        return bool(design.architecture.pre_steps), self._expense(design, self._shape)
