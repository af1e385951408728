"""Several trained models as one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from pasca.sgap.engine import Engine, Matrix
from pasca.sgap.pipeline import Pipeline
from pasca.targets.target import Target
from pasca_runtime.blending import concluded, evidence
from pasca_runtime.outputs import Task


@dataclass(frozen=True)
class Blend:
    """It stands wherever a `Pipeline` predicts. Its members share one graph's `statistics`."""

    members: tuple[Pipeline, ...]
    factors: tuple[float, ...]

    @classmethod
    def of(cls, members: Sequence[Pipeline], factors: Sequence[float]) -> Self:
        """Only `standard` scaling reads statistics, and all that have it have the same."""
        scaled = (each for each in members if each.design.settings.feature_scaling == "standard")
        statistics = next(scaled, members[0]).statistics
        return cls(tuple(replace(each, statistics=statistics) for each in members), tuple(factors))

    @property
    def target(self) -> Target:
        return self.members[0].target

    @property
    def statistics(self) -> Tensor:
        return self.members[0].statistics

    def weights(self) -> bytes:
        arrays = {
            f"members.{place}.{name}": array
            for place, member in enumerate(self.members)
            for name, array in member.predictor.arrays().items()
        }
        return safetensors.torch.save(arrays | {"statistics": self.statistics})

    def load(self, weights: bytes) -> None:
        """Raises as `Pipeline.load` does."""
        arrays = safetensors.torch.load(weights)
        self.statistics.copy_(arrays["statistics"])
        for place, member in enumerate(self.members):
            prefix = f"members.{place}."
            own = {n.removeprefix(prefix): x for n, x in arrays.items() if n.startswith(prefix)}
            member.predictor.load(own)

    def outputs(self, engine: Engine[Matrix]) -> Matrix:
        """[nodes, the target's outputs]."""
        task, width, total = self.target.task, self.target.outputs, None
        for member, factor in zip(self.members, self.factors, strict=True):
            term = engine.apply(partial(_through, evidence, task, factor), member.outputs(engine))
            total = term if total is None else engine.update(Tensor.add_, total, term)
        assert total is not None
        return engine.map_rows(partial(_through, concluded, task, 1.0), total, width)


def _through(
    function: Callable[[Task, np.ndarray], np.ndarray], task: Task, factor: float, rows: Tensor
) -> Tensor:
    """The runtime's own arithmetic. Outputs are narrow, so they are quickly taken off a GPU."""
    return torch.from_numpy(function(task, rows.numpy(force=True)) * factor).to(rows)


AnyPipeline = Pipeline | Blend
