"""Answering for stored nodes, and for new ones with their edges, from a snapshot alone."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import ValidationError

from pasca_runtime.additions import Additions
from pasca_runtime.blending import concluded, evidence
from pasca_runtime.cells import text_of
from pasca_runtime.errors import FieldError, InputWarning
from pasca_runtime.patch import Patch
from pasca_runtime.paths import Paths
from pasca_runtime.phrases import shown, some
from pasca_runtime.plan import Facts
from pasca_runtime.question import Question, field_error, unknown_ids
from pasca_runtime.stages import Request, Stages
from pasca_runtime.storage import Snapshot

# What the stored rows of one request's nodes may take. Working on them takes a few times that.
_MOST_PATCH_BYTES = 2**28
_STALE_PATHS = "The paths of stored nodes are those of the snapshot, without this request's rows."


class Answer(NamedTuple):
    """outputs: [ids, the target's outputs]. `total` counts the nodes of every page."""

    ids: list[str]
    outputs: np.ndarray
    total: int
    warnings: list[str]


class Scorer:
    """Scores nodes from one snapshot. It changes nothing, so threads may share it."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self._plan, self._arrays = snapshot.plan, snapshot.arrays
        self._size = self._plan.tables[self._plan.target].size
        steps = enumerate([self._plan, *self._plan.others])
        self._members = [Stages(snapshot, each, number) for number, each in steps]
        known = (array for name, array in self._arrays.items() if name.endswith("is_known"))
        self._known = next(known, None)
        numbers = max(member.numbers_by_node for member in self._members)
        numbers += sum(each.width for each in self._plan.encoders) + self._plan.structure
        self._most_nodes = _MOST_PATCH_BYTES // (4 * numbers + 64)

    def __repr__(self) -> str:
        return f"Scorer(model={self.facts.model!r}, nodes={self.facts.nodes})"

    @property
    def facts(self) -> Facts:
        """The snapshot's `model`, `nodes`, `at`, `agreement`, `new_node_ms` and `warnings`."""
        return self.snapshot.facts

    def score(
        self,
        *,
        ids: Iterable[str | int] | None = None,
        nodes: Sequence[Mapping[str, Any]] | None = None,
        edges: Sequence[Mapping[str, Any]] = (),
        at: object = None,
        unknown_nodes: Literal["error", "drop"] = "error",
    ) -> list[dict[str, Any]]:
        """Score `ids`, or else the `nodes`, or else every stored node.

        `nodes` and `edges` are rows like those of the graph's tables, or DataFrames, and count for
        this call alone. In a graph with times, they are seen as of `at`, by default their latest
        time. `unknown_nodes="drop"` skips an edge to an id that is not known. Bad rows raise
        InputError, and doubtful ones give an InputWarning.
        """
        if nodes is not None and not len(nodes) and ids is None:
            return []
        is_list = isinstance(ids, Iterable) and not isinstance(ids, str)
        fields = {
            "ids": [text_of(each) for each in ids] if is_list and ids is not None else ids,
            "nodes": _records(() if nodes is None else nodes),
            "edges": _records(edges),
            "unknown_nodes": unknown_nodes,
        }
        answer = self.answer(checked_question(fields | {"at": text_of(at)}))
        for doubt in answer.warnings:
            warnings.warn(doubt, InputWarning, stacklevel=2)
        return self._plan.outputs.items(answer.ids, answer.outputs)

    def answer(self, question: Question, page: slice = slice(None)) -> Answer:
        doubts: dict[str, None] = {}
        if not (question.nodes or question.edges) and question.at not in (None, self.facts.at):
            complaint = "needs a graph with times"
            if self.facts.at:
                complaint = f"cannot move stored nodes from {self.facts.at}, the snapshot's time"
            raise FieldError(["at"], complaint)
        added = None
        if question.nodes or question.edges:
            added = Additions(self.snapshot, question, doubts.setdefault)
            doubts |= dict.fromkeys(self.facts.warnings)
        ids, places, total = self._wanted(question, added, page)
        outputs = self.snapshot.rows("outputs", np.where(places < self._size, places, -1))
        if added and self._plan.paths and (places < self._size).any():
            doubts[_STALE_PATHS] = None
        if added:
            self._update(outputs, places.tolist(), added)
        return Answer(ids, outputs, total, list(doubts))

    def _wanted(
        self, question: Question, added: Additions | None, page: slice
    ) -> tuple[list[str], np.ndarray, int]:
        if question.ids is not None:
            plain = [text_of(each) or "" for each in question.ids]
            places = (added or self.snapshot).find(self._plan.target, plain)
            if unknown := [each for each, at in zip(question.ids, places, strict=True) if at < 0]:
                raise unknown_ids(some(unknown))
            return plain[page], np.array(places[page], int), len(plain)
        if added and (rows := added.nodes):
            listed = np.array([row.place for row in rows[page]], int)
            return [str(row.id) for row in rows[page]], listed, len(rows)
        stored = self._arrays["order"][page]
        return self.snapshot.ids_of(stored), stored, self._size

    def _update(self, outputs: np.ndarray, wanted: list[int], added: Additions) -> None:
        """Overwrite the outputs of those wanted nodes that the request's rows change."""
        plan, listed = self._plan, [row.place for row in added.nodes]
        self._require_scorable(added)
        patch = Patch(self.snapshot, listed, added.edges())
        if len(patch) > self._most_nodes:
            raise FieldError(
                ["edges" if len(listed) <= self._most_nodes else "nodes"],
                f"touch {len(patch):,} nodes, and this model takes {self._most_nodes:,} at once",
            )
        is_known = np.zeros(len(patch), bool) if self._known is None else patch.take(self._known)
        asked = [(row, patch.places[n]) for row, n in enumerate(wanted) if n in patch.places]
        # A node with a known label keeps its answer.
        rows, places = np.array([a for a in asked if not is_known[a[1]]], int).reshape(-1, 2).T
        features = added.encoded(plan.target, self.snapshot.node_encoder)
        if not len(rows):
            return
        path = cache(Paths(self.snapshot, added).columns) if plan.paths else None
        request = Request(patch, added, features, path, places, {})
        found, task = [each.outputs(request) for each in self._members], plan.outputs.task
        if plan.others:
            terms = zip(self._members, found, strict=True)
            total = np.sum([each.steps.factor * evidence(task, x) for each, x in terms], axis=0)
            found = [concluded(task, total)]
        outputs[rows] = plan.outputs.calibrated(found[0])

    def _require_scorable(self, added: Additions) -> None:
        """A stored node's paths would need all its rows, and its own label could reach it."""
        is_known = self._known
        for row in added.nodes:
            if row.place < self._size and (
                self._plan.paths or (is_known is not None and is_known[row.place])
            ):
                why = "reads paths" if self._plan.paths else "reads its label"
                raise FieldError(
                    row.origin,
                    f"cannot replace the stored node {shown(row.id)}, since the model {why}: make "
                    "a new snapshot",
                )
        if self._plan.paths and not added.nodes:
            raise FieldError(
                ["edges"], "need new `nodes`, since the model reads paths: make a new snapshot"
            )


def _records(rows: Any) -> Any:
    return rows.to_dict("records") if hasattr(rows, "columns") else rows


def checked_question(fields: object) -> Question:
    try:
        return Question.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        raise field_error(first, first["loc"]) from None
