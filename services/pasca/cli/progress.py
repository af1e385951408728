"""A job's progress on standard error: a live bar in a terminal, and plain lines in a log."""

import math
import time
from pathlib import Path
from typing import Self

from rich.progress import BarColumn, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as Bar

from pasca.cli import display
from pasca.graph.report import ImportReport
from pasca.jobs.context import Progress
from pasca.local.placement import Placement

_SECONDS_BETWEEN_LINES = 5


class ProgressDisplay:
    def __init__(self, report: ImportReport | None, placement: Placement) -> None:
        self._report, self._placement = report, placement
        self._run: Path | None = None
        self._bar = Bar(
            SpinnerColumn(),
            TextColumn("{task.description}"),
            BarColumn(bar_width=20),
            TimeElapsedColumn(),
            TextColumn("{task.fields[details]}"),
            console=display.err,
            transient=True,
            refresh_per_second=4,
            disable=not display.err.is_terminal,
        )
        self._task = self._bar.add_task("Starting", total=None, details="")
        self._last = Progress()
        self._last_line_at = -math.inf

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()
        if kind is KeyboardInterrupt and self._run:
            command = f"pasca resume {display.argument(self._run)}{_flags(self._placement)}"
            display.note(f"Stopped. To go on: {command}")

    def start(self, run: Path) -> None:
        self._run = run
        if report := self._report:
            display.note(
                f"{report.nodes:,} nodes, {report.edges:,} edges, {report.features:,} features, "
                f"{report.classes:,} classes"
            )
            display.print_warnings(report.warnings)
        display.note(f"Run: {display.argument(run)}")
        self._bar.start()

    def update(self, progress: Progress) -> None:
        details = _details(progress)
        # A bar that reaches its total stops its clock, and another stage follows.
        share = min(progress.done / progress.total, 0.999) if progress.total else 0
        self._bar.update(
            self._task, description=progress.stage, completed=share, total=1, details=details
        )
        is_due = time.monotonic() - self._last_line_at >= _SECONDS_BETWEEN_LINES
        is_news = progress.stage != self._last.stage or (
            is_due and progress.done != self._last.done
        )
        if self._bar.disable and is_news:
            display.note(f"{progress.stage} {details}".strip())
            self._last, self._last_line_at = progress, time.monotonic()


def _flags(placement: Placement) -> str:
    """Where a job runs is not stored with it. The store's URL may hold a password."""
    shown = {
        "workers": placement.workers,
        "cache_limit": int(placement.cache_limit),
        "store": "URL",
    }
    given = [name for name in shown if name in placement.model_fields_set]
    return "".join(f" --{name.replace('_', '-')} {shown[name]}" for name in given)


def _details(progress: Progress) -> str:
    parts = []
    if progress.total != 1:
        parts.append(f"{progress.done}/{progress.total}" if progress.total else f"{progress.done}")
    if progress.best_score is not None:
        parts.append(f"best {progress.best_score:.3f}")
    if progress.seconds_left is not None:
        minutes, seconds = divmod(round(progress.seconds_left), 60)
        parts.append(f"{minutes}:{seconds:02} left")
    return ", ".join(parts)
