"""Every post-processing of one training, from ten powers of each operator, and their scores."""

from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pasca.sgap.aggregators import HOPS, OperatorName, restart_weight
from pasca.sgap.architecture import Post
from pasca.sgap.inference import renormalised
from pasca.sgap.metrics import Scorer, best_threshold, mean_score
from pasca.sgap.operators import Operators
from pasca_kernels.product import empty_rows

# Each call goes once through the scored rows, in blocks [rows, classes] that are not normalised.
Blocks = Callable[[], Iterator[Tensor]]

_LINE_COLUMNS = 16
_CACHED_BYTES = 16 * 2**20


class Scores(NamedTuple):
    val: float | None
    test: float | None
    threshold: float | None = None


def by_operator(choices: Collection[Post]) -> dict[OperatorName, list[Post]]:
    names = sorted({HOPS[aggregator].operator for aggregator, steps in choices if steps})
    return {
        name: [choice for choice in choices if choice[1] and HOPS[choice[0]].operator == name]
        for name in names
    }


def sweep_post_processing(
    soft: Tensor, choices: Collection[Post], operators: Operators, rows: Tensor
) -> Iterator[tuple[Post, Tensor]]:
    """Each choice with these rows of its last hop, which the next choice may overwrite.

    soft: [nodes, classes]. A hop may have further columns, of zeros.
    """
    soft = _in_whole_lines(soft)
    power, last_power = (empty_rows(len(rows), soft.shape[1], like=soft) for _ in range(2))
    for choice in choices:
        if not choice[1]:
            yield choice, torch.index_select(soft, 0, rows, out=power)
    for name, served in by_operator(choices).items():
        torch.index_select(soft, 0, rows, out=power)
        restarted = {each: power.clone() for each in dict(served) if HOPS[each].restart}
        powers = operators(name).hops(soft, max(steps for _, steps in served))
        next(powers)
        for step, whole in enumerate(powers, start=1):
            power, last_power = torch.index_select(whole, 0, rows, out=last_power), power
            if restarted:
                change = torch.sub(power, last_power, out=last_power)
                for aggregator, hop in restarted.items():
                    hop.add_(change, alpha=restart_weight(HOPS[aggregator].restart, step))
            yield from ((c, restarted.get(c[0], power)) for c in served if c[1] == step)


def _in_whole_lines(soft: Tensor) -> Tensor:
    """A row that waits on memory comes faster if it straddles no more cache lines than it must."""
    nodes, classes = soft.shape
    spare = -classes % _LINE_COLUMNS
    if not spare or spare > classes // 3 or soft.nbytes < _CACHED_BYTES:
        return soft
    padded = empty_rows(nodes, classes + spare, like=soft)
    padded[:, :classes], padded[:, classes:] = soft, 0
    return padded


class Judge:
    """Scores the validation and test rows, which come mixed. labels and is_val: [rows]."""

    def __init__(
        self, scorer: Scorer, labels: np.ndarray, is_val: np.ndarray, classes: int, most_bytes: int
    ) -> None:
        self._scorer, self._ranked = scorer, scorer.ranked_classes(classes)
        self._parts = [(part, labels[part]) for part in (is_val, ~is_val)]
        self._classes_at_once = max(1, most_bytes // (8 * len(labels)))

    def __call__(self, blocks: Blocks) -> Scores:
        if self._scorer.ranks:
            return self._of_rankings(blocks)
        # Renormalising would not change a row's likeliest class.
        predicted = np.concatenate([block.numpy(force=True).argmax(axis=1) for block in blocks()])
        val, test = (self._scorer.of_predictions(predicted[p], labels) for p, labels in self._parts)
        return Scores(val, test)

    def _of_rankings(self, blocks: Blocks) -> Scores:
        scores, threshold = [], None
        for start in range(0, len(self._ranked), self._classes_at_once):
            group = self._ranked[start : start + self._classes_at_once]
            columns = torch.cat([renormalised(block)[:, group] for block in blocks()])
            for label, column in zip(group, columns.numpy(force=True).T, strict=True):
                val, test = ((column[part], labels == label) for part, labels in self._parts)
                scores.append((self._scorer.of_ranking(*val), self._scorer.of_ranking(*test)))
                if label == self._scorer.positive:
                    threshold = best_threshold(*val)
        val_score, test_score = map(mean_score, zip(*scores, strict=True))
        return Scores(val_score, test_score, threshold)
