"""Writing a snapshot's folder, so that a server that reads it sees the old one or the new."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from pasca.columns.times import shown_time
from pasca.deliver.files import refusing_unwritable, replacing
from pasca.deliver.model import Model
from pasca.deliver.snapshot.checking import check
from pasca.deliver.snapshot.making import make_snapshot
from pasca.errors import InputError
from pasca.graph.graph import Graph
from pasca.phrases import shown
from pasca.scratch import DRAFT_PREFIX, scratch_folder
from pasca_runtime.plan import Agreement, Facts
from pasca_runtime.storage import MANIFEST_FILE, PLAN_FILE, Manifest, checksum, content_name

_LOW_AGREEMENT = 0.95


def check_snapshot_folder(folder: Path) -> None:
    folder = folder.expanduser()
    if folder.exists() and not (folder / MANIFEST_FILE).is_file():
        is_ours = (DRAFT_PREFIX, "content-", "lost+found")
        if not (folder.is_dir() and all(p.name.startswith(is_ours) for p in folder.iterdir())):
            raise InputError(
                f"{folder} already exists and is not a snapshot: choose a new or empty folder."
            )


def write_snapshot(model: Model, graph: Graph, folder: Path) -> Facts:
    """Write it whole or not at all, to a new or empty folder or over another snapshot."""
    folder = folder.expanduser()
    model.require_whole(graph, "A snapshot")
    with refusing_unwritable(folder):
        check_snapshot_folder(folder)
        folder.parent.mkdir(parents=True, exist_ok=True)
        # An existing folder may be a mount point, from beside which nothing can be moved in.
        with scratch_folder(folder if folder.exists() else folder.parent) as scratch:
            (draft := scratch / "content").mkdir()
            snapshot = make_snapshot(model, graph, draft)
            agreement, milliseconds = check(model, graph, snapshot.arrays["outputs"], scratch)
            plan = snapshot.plan
            facts = Facts(
                model=snapshot.facts.model,
                nodes=snapshot.facts.nodes,
                at=shown_time(plan.time, plan.clock) if plan.clock else None,
                agreement=agreement,
                new_node_ms=milliseconds,
                warnings=tuple(_doubts(model, agreement)),
            )
            (draft / PLAN_FILE).write_text(plan.model_dump_json(), encoding="utf-8")
            _move_in(draft, folder, facts, model.manifest.format_version)
    return facts


def _move_in(draft: Path, folder: Path, facts: Facts, bundle_version: int) -> None:
    for path in draft.iterdir():
        with path.open("r+b") as file:
            os.fsync(file.fileno())
    checksums = {path.name: checksum(path) for path in sorted(draft.iterdir())}
    # Older runtimes go on reading what they can read rightly.
    version = 2 if bundle_version >= 6 else 1
    manifest = Manifest(
        format_version=version, facts=facts, content=content_name(checksums), sha256=checksums
    )
    (content := folder / manifest.content).mkdir(parents=True, exist_ok=True)
    for name in checksums:
        (draft / name).replace(content / name)
    with replacing(folder / MANIFEST_FILE) as file:
        file.write(f"{manifest.model_dump_json(indent=2)}\n".encode())
    # A server that still maps the old files keeps them until it lets go.
    for old in set(folder.glob("content-" + "[0-9a-f]" * 16)) - {content}:
        shutil.rmtree(old, ignore_errors=True)


def _doubts(model: Model, agreement: Agreement | None) -> Iterator[str]:
    if agreement is None:
        yield "No node could be taken out, so nothing is known of how well new ones are scored."
    elif agreement.same < _LOW_AGREEMENT:
        yield (
            f"Only {agreement.same:.0%} of {agreement.nodes:,} nodes got their whole-graph answer "
            "from this snapshot when they came as new: score new nodes with the whole graph, or "
            "choose a model with fewer hops."
        )
    for encoder in model.manifest.encoding.columns:
        if encoder.type == "sentences":
            yield (
                f"The runtime has no sentence encoder, so new rows must give column "
                f"{shown(encoder.name)} as its embedding by {encoder.model}, at unit length."
            )
