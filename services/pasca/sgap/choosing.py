"""Comparing trained models on validation rows, and choosing a blend of them.

A metric such as accuracy moves in steps, so among many close models the best is mostly the
luckiest. Each row's distance from its label, once the model is calibrated, tells them apart better.
A few labels mislead that too, so each is mixed with the consensus of the models that fit them best.
"""

from collections import Counter
from collections.abc import Mapping

import numpy as np
from pydantic import BaseModel

from pasca.targets.metrics import RANKINGS, Metric
from pasca_runtime.blending import concluded, evidence
from pasca_runtime.outputs import Task

_SHARPNESSES = [round(2 ** (step / 4), 3) for step in range(-6, 24)]
_PICKS, _FOLDS = 8, 5
# A gain counts from this many of its standard errors.
_BEYOND_NOISE = 1.0
# From this many, a model is surely worse than the best, and has no say in the consensus.
_SURELY = 2.0
# The consensus weighs as much as the labels of this many rows.
CONSENSUS_ROWS = 500


class Comparison(BaseModel):
    """Everything is by model id."""

    order: list[str]  # The best first.
    members: dict[str, float]  # Their shares, the largest first.
    # The models that the blend beats by more than noise, on rows that did not choose it.
    beats: list[str]


class Jury:
    """truth: [rows, outputs], as a perfect model would predict them."""

    def __init__(self, task: Task, metric: Metric, truth: np.ndarray) -> None:
        self._task, self._metric, self._truth = task, metric, truth

    def compare(self, outputs: Mapping[str, np.ndarray], most_members: int) -> Comparison:
        names = list(outputs)
        candidates = np.stack([self._calibrated(x, self.sharpness(x)) for x in outputs.values()])
        own = np.stack([self._losses(each) for each in candidates])
        picks = self._picks(candidates, most_members, np.arange(len(self._truth)))
        is_beaten = _exceeds(own, self._held_out_losses(candidates, most_members), _BEYOND_NOISE)
        return Comparison(
            order=[names[place] for place in self._order(candidates, own)],
            members={
                names[place]: count / len(picks) for place, count in Counter(picks).most_common()
            },
            beats=[name for name, beaten in zip(names, is_beaten, strict=True) if beaten],
        )

    def sharpness(self, outputs: np.ndarray) -> float:
        """The factor under which a model's evidence fits best."""
        if self._task == "regression":
            return 1.0
        return min(_SHARPNESSES, key=lambda x: self._losses(self._calibrated(outputs, x)).mean())

    def _order(self, candidates: np.ndarray, own: np.ndarray) -> np.ndarray:
        """Those that are surely worse come last. own: [candidates, rows], their losses."""
        by_labels = own.mean(axis=1).argsort(kind="stable")
        is_worse = _exceeds(own, own[by_labels[0]], _SURELY)
        voters = by_labels[~is_worse[by_labels]][: -(-len(own) // 2)]
        mean = np.mean([concluded(self._task, each) for each in candidates[voters]], axis=0)
        consensus = concluded(self._task, self._calibrated(mean, self.sharpness(mean)))
        peers = Jury(self._task, self._metric, consensus)
        dissent = np.array([peers._losses(each).mean() for each in candidates])
        return np.lexsort((own.sum(axis=1) + CONSENSUS_ROWS * dissent, is_worse))

    def _losses(self, total: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """For each of these rows, from their evidence: Brier's score, or a number's error."""
        errors = concluded(self._task, total) - self._truth[rows]
        return np.asarray((abs(errors) if self._metric == "mae" else errors**2).sum(axis=1))

    def _calibrated(self, outputs: np.ndarray, sharpness: float) -> np.ndarray:
        own = sharpness * evidence(self._task, outputs)
        if self._metric in RANKINGS:  # They do not mind a model that favours the rare class.
            own += evidence(self._task, self._truth.mean(axis=0)) - own.mean(axis=0)
        return np.asarray(own)

    def _picks(self, candidates: np.ndarray, most_members: int, rows: np.ndarray) -> list[int]:
        """Greedy selection with replacement (Caruana et al., 2004), as far as it did best."""
        candidates, picks, losses = candidates[:, rows], list[int](), []
        total = np.zeros_like(candidates[0])
        for count in range(1, _PICKS + 1):
            allowed = range(len(candidates)) if len(set(picks)) < max(1, most_members) else picks
            tried = {
                place: self._losses((total + candidates[place]) / count, rows).mean()
                for place in set(allowed)
            }
            picks.append(min(sorted(tried), key=tried.__getitem__))
            losses.append(tried[picks[-1]])
            total += candidates[picks[-1]]
        return picks[: 1 + int(np.argmin(losses))]

    def _held_out_losses(self, candidates: np.ndarray, most_members: int) -> np.ndarray:
        """Each row's, under the blend that the other folds choose."""
        folds, total = np.arange(len(self._truth)) % _FOLDS, candidates[0].copy()
        for fold in range(_FOLDS if len(folds) >= _FOLDS else 0):
            picks = self._picks(candidates, most_members, np.flatnonzero(folds != fold))
            total[folds == fold] = candidates[picks][:, folds == fold].mean(axis=0)
        return self._losses(total)


def _exceeds(losses: np.ndarray, rival: np.ndarray, standard_errors: float) -> np.ndarray:
    """For each model of losses [models, rows], whether it loses this much more than the rival."""
    excess = losses - rival
    noise = excess.std(axis=1) / excess.shape[1] ** 0.5
    return np.asarray(excess.mean(axis=1) > standard_errors * noise)
