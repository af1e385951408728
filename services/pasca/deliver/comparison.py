"""The finalists beside the baselines, and whether the graph helps."""

import math
from typing import NamedTuple

from pasca.phrases import counted, score_text
from pasca.sgap.records import ModelRecord, SearchOutcome, SeedSummary


class Contender(NamedTuple):
    record: ModelRecord
    baseline: str | None = None

    @property
    def scores(self) -> SeedSummary:
        """Over fresh seeds, or else of the one training."""
        return self.record.retrained or SeedSummary(
            seeds=1,
            val_score=self.record.val_score,
            val_std=0,
            test_score=self.record.test_score,
            test_std=None,
        )

    @property
    def uses_graph(self) -> bool:
        return self.record.reads_labels or any(
            each.pre_steps
            or each.post_steps
            or each.statistics != "none"
            or each.paths
            or each.fastrp
            for each in (design.architecture for design in self.record.designs)
        )


class Verdict(NamedTuple):
    headline: str
    reason: str


def contenders(outcome: SearchOutcome) -> list[Contender]:
    """The finalists, or without any the best model, and then the baselines."""
    baselines = [Contender(record, name) for name, record in outcome.baselines.items()]
    taken = {contender.record.id for contender in baselines}
    found = [record for record in outcome.finalists or [outcome.best] if record.id not in taken]
    return [*map(Contender, found), *baselines]


def spread(mean: float | None, deviation: float | None, seeds: int) -> str:
    """`0.812 ± 0.004`. One training has no deviation to show."""
    if mean is None:
        return "none"
    return score_text(mean, deviation if seeds > 1 else None)


def judge(outcome: SearchOutcome) -> Verdict:
    """Set the strongest model that reads edges against the strongest that does not.

    Only validation scores count, and a gap within the deviations between seeds is no gap.
    """
    if outcome.structure:
        return Verdict(
            "Every model here reads the edges.",
            f"Each got {counted(outcome.structure.dimension, 'structural feature')} from FastRP, "
            "and so did the baselines. So this search does not show how much the graph helps.",
        )
    error_of = outcome.best.error_of
    # Those with several seeds come first, since only they show what luck can do.
    ranked = sorted(
        contenders(outcome),
        key=lambda each: (each.scores.seeds < 2, error_of(each.scores.val_score)),
    )
    using = next((each.scores for each in ranked if each.uses_graph), None)
    without = next((each.scores for each in ranked if not each.uses_graph), None)
    if using is None or without is None:
        lacking = "uses the edges" if using is None else "ignores the edges"
        return Verdict(
            "This search does not show whether the graph helps.",
            f"It has no finalist or baseline that {lacking} to compare with.",
        )
    first, second = (spread(each.val_score, each.val_std, each.seeds) for each in (using, without))
    scores = (
        f"On validation, the strongest model scores {first} with the edges and {second} without"
    )
    gap = error_of(without.val_score) - error_of(using.val_score)
    if min(using.seeds, without.seeds) < 2:
        return Verdict(
            "The graph may help." if gap > 0 else "The graph does not seem to help.",
            f"{scores}, but one training cannot show how much of that is luck.",
        )
    if abs(gap) <= math.hypot(using.val_std, without.val_std):
        return Verdict(
            "The graph makes no clear difference.",
            f"{scores}, which is within the variation between seeds.",
        )
    return Verdict("The graph helps." if gap > 0 else "The graph does not help.", f"{scores}.")
