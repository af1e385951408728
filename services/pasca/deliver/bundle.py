"""The model bundle: a folder, or a zip, holding `model.json` and `weights.safetensors`.

Every later release must open every version. A field added to `Manifest`, or to a model inside it,
needs a default that keeps the old meaning. A bundle has the lowest version that describes it, so
that older releases open what they can read rightly.
"""

import hashlib
import json
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any, Final, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from pasca.columns.encoding import FeatureEncoding
from pasca.deliver.files import refusing_unwritable, replacing
from pasca.deliver.reference import Reference
from pasca.embedding.recipe import Recipe
from pasca.errors import InputError
from pasca.extras.codes import many_valued
from pasca.extras.fitted import Extras
from pasca.graph.blocks import Block, BlockSize
from pasca.graph.graph import Graph
from pasca.memory import available_memory
from pasca.phrases import shown, shown_bytes
from pasca.relations.path import Path as LinkPath
from pasca.scratch import DRAFT_PREFIX, scratch_folder
from pasca.sgap.architecture import NO_CONSISTENCY, is_wider
from pasca.sgap.records import ModelRecord, Outcome
from pasca.tables.options import ImportOptions
from pasca.targets.classification import Classification
from pasca.targets.kinds import AnyTarget, Targets
from pasca.targets.metrics import Metric
from pasca.targets.target import Decision
from pasca_runtime.outputs import Calibration, Outputs

FORMAT: Final = "pasca-model"
FORMAT_VERSION: Final = 6
MANIFEST_FILE = "model.json"
WEIGHTS_FILE = "weights.safetensors"


class Manifest(BaseModel):
    """Everything about a model but its weights."""

    model_config = ConfigDict(frozen=True)

    format: Literal["pasca-model"] = FORMAT
    format_version: Literal[1, 2, 3, 4, 5, 6] = 1
    record: ModelRecord
    metric: Metric
    positive: str | None
    # For a refit. Predictions do not depend on it.
    inductive: bool = False
    classes: tuple[str, ...] = Field(description="In the order of the outputs.")
    # From version 3. Without it, a model predicts one of `classes`.
    target: AnyTarget | None = Field(None, exclude_if=lambda target: target is None)
    options: ImportOptions
    encoding: FeatureEncoding
    # The FastRP embedding whose columns follow the encoded ones.
    structure: Recipe | None = None
    # From version 4: the paths through linked tables, whose columns come last.
    paths: tuple[LinkPath, ...] = Field((), exclude_if=lambda paths: not paths)
    # From version 5. The record's thresholds are then on the calibrated probabilities.
    calibration: Calibration | None = Field(None, exclude_if=lambda given: given is None)
    reference: Reference | None = Field(None, exclude_if=lambda given: given is None)
    # From version 6, as are a record's `members`.
    extras: Extras = Field(Extras(), exclude_if=lambda given: not given.widths)
    weights_sha256: str

    @property
    def width(self) -> int:
        """How many features the network reads."""
        return self.encoding.width + (self.structure.dimension if self.structure else 0)

    @property
    def blocks(self) -> dict[Block, BlockSize]:
        widths = [*self.extras.widths.items(), *enumerate(path.width for path in self.paths)]
        return {block: BlockSize(width=width) for block, width in widths}

    @property
    def needs_whole_scene(self) -> bool:
        """Whether explaining it takes columns that are made from the whole graph in memory."""
        return bool(self.structure or self.paths or self.extras.fastrp)

    @property
    def predicts(self) -> Targets:
        return self.target or Classification(classes=self.classes)

    @property
    def decision(self) -> Decision:
        return Decision(self.positive, self.record.threshold, self.record.thresholds)

    @property
    def outputs(self) -> Outputs:
        """The target and the decision, as the runtime takes them."""
        fields = self.predicts.model_dump() | self.decision._asdict()
        return Outputs(**fields, calibration=self.calibration)

    def to_json(self) -> str:
        """Version 1 has no consistency among its settings, and its readers refuse any they lack."""
        newer = set(NO_CONSISTENCY) if self.format_version == 1 else set()
        return f"{self.model_dump_json(indent=2, exclude={'record': {'settings': newer}})}\n"

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        _ = self.record.designs  # Raises unless the settings fit the architecture.
        if not self.predicts.outputs or self.predicts.names != self.classes:
            raise ValueError("the classes are not the target's")
        if len(self.record.thresholds or self.classes) != len(self.classes):
            raise ValueError("the thresholds are not the classes'")
        if len(self.paths) != self.record.paths:
            raise ValueError("the paths are not the architecture's")
        if tuple(self.extras.widths) != self.record.extras:
            raise ValueError("the extras are not the architecture's")
        if self.record.threshold is not None and self.positive not in self.classes:
            raise ValueError("the threshold belongs to no class")
        if (fitted := self.calibration) and not (
            len(fitted.slopes) == len(fitted.intercepts) == len(self.classes)
        ):
            raise ValueError("the calibration is not the classes'")
        return self


def make_manifest(record: ModelRecord, outcome: Outcome, graph: Graph, weights: bytes) -> Manifest:
    """`weights` is what `Pipeline.weights` gives, and `graph` has the features that it reads."""
    trained = graph.target.for_model()
    target = None if isinstance(trained, Classification) else trained
    has_several_weights = not isinstance(graph.options.weight, str)
    needs_version_2 = outcome.structure or has_several_weights or record.settings.consistency
    chosen = dict(record.architecture)
    needs_version_3 = target or is_wider(chosen) or "neighbours" in chosen.values()
    needs_version_3 = needs_version_3 or graph.has_text
    needs_version_3 = needs_version_3 or record.architecture.reads_labels
    needs_version_3 = needs_version_3 or record.settings.components > 0
    paths: list[LinkPath] = []
    if used := outcome.paths[: record.paths]:
        from pasca.relations.fitting import PathFitter

        paths = PathFitter(graph).paths(path.name for path in used)
    version = 4 if graph.linked else 3 if needs_version_3 else 2 if needs_version_2 else 1
    return Manifest(
        format_version=6 if _needs_version_6(record, graph) else version,
        record=record,
        metric=outcome.metric,
        positive=outcome.positive,
        inductive=outcome.inductive,
        classes=trained.names,
        target=target,
        options=graph.options.model_copy(update={"task": target and target.task}),
        encoding=graph.encoding,
        structure=outcome.structure,
        paths=paths,
        extras=Extras.fitted(graph, record.extras),
        weights_sha256=weights_checksum(weights),
    )


def _needs_version_6(record: ModelRecord, graph: Graph) -> bool:
    chosen = record.architecture
    is_cut = any(each.is_cut for each in many_valued(graph))
    has_newer_head = chosen.head == "residual" or chosen.input_encoding != "none"
    return bool(record.members or record.extras or has_newer_head or is_cut)


def write_bundle(folder: Path, manifest: Manifest, weights: bytes) -> None:
    """Write a bundle, whole or not at all, to a new or empty folder or over another bundle."""
    folder = Path(folder).expanduser()
    files = {
        WEIGHTS_FILE: weights,
        MANIFEST_FILE: manifest.to_json().encode(),
    }
    with refusing_unwritable(folder):
        # An existing folder is kept, as it may be a mount point or someone's working directory.
        exists = folder.exists()
        if exists:
            _require_replaceable(folder)
        folder.parent.mkdir(parents=True, exist_ok=True)
        with scratch_folder(folder if exists else folder.parent) as scratch:
            draft = scratch / "model"
            for name, content in files.items():
                with replacing(draft / name) as file:
                    file.write(content)
            if exists:
                _move_in(draft, folder)
            else:
                draft.rename(folder)


def read_bundle(folder: Path | str) -> tuple[Manifest, bytes]:
    """A bundle's manifest and weights. Raises InputError if it is missing, damaged or newer."""
    folder = Path(folder).expanduser()
    try:
        manifest = _read_manifest(folder)
        if (weights := _content(folder, WEIGHTS_FILE)) is None:
            raise _damaged(folder, f"{WEIGHTS_FILE} is missing")
    except OSError as error:
        raise InputError(f"Cannot read the model in {folder}: {error.strerror}.") from None
    if weights_checksum(weights) != manifest.weights_sha256:
        raise _damaged(folder, f"{WEIGHTS_FILE} does not match its checksum")
    return manifest, weights


def weights_checksum(weights: bytes) -> str:
    return hashlib.sha256(weights).hexdigest()


def _damaged(folder: Path, reason: str) -> InputError:
    return InputError(f"The model in {folder} is damaged ({reason}): copy or export it again.")


def _content(bundle: Path, name: str) -> bytes | None:
    """One of the files of a folder or a zip, or None if it has none of that name."""
    if bundle.is_dir():
        return (bundle / name).read_bytes() if (bundle / name).is_file() else None
    if not bundle.is_file():
        raise InputError(f"There is no model folder {bundle}: pasca export writes one.")
    with bundle.open("rb") as file:
        if file.read(2) != b"PK":
            raise InputError(
                f"{bundle} is a file: give the folder that pasca export wrote, or a zip of it."
            )
    try:
        return _unzipped(bundle, name)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeDecodeError):
        raise _damaged(bundle, "the zip is cut short, altered or encrypted") from None


def _unzipped(path: Path, name: str) -> bytes | None:
    with zipfile.ZipFile(path) as archive:
        # Zipping a folder puts its name in front.
        found = [one for one in archive.infolist() if PurePosixPath(one.filename).name == name]
        if not found:
            return None
        # Only these two methods can be unpacked up to a stated size and no further.
        if len(found) > 1 or found[0].compress_type > zipfile.ZIP_DEFLATED:
            raise InputError(
                f"{path} is no plain zip of one model: unpack it, and give the folder."
            )
        if (size := found[0].file_size) > available_memory() / 4:
            raise InputError(
                f"{name} in {path} has {shown_bytes(size)}: too much for this machine."
            )
        with archive.open(found[0]) as member:
            return member.read(size)


def _read_document(folder: Path) -> dict[str, Any]:
    """The manifest of a bundle of any version."""
    if (text := _content(folder, MANIFEST_FILE)) is None:
        raise InputError(
            f"{folder} is not a model, as it has no {MANIFEST_FILE}: pasca export writes one."
        )
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        raise _damaged(folder, f"{MANIFEST_FILE} is not JSON") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f"{folder / MANIFEST_FILE} does not describe a pasca model.")
    return document


def _read_manifest(folder: Path) -> Manifest:
    document = _read_document(folder)
    version = document.get("format_version")
    if not isinstance(version, int):
        raise _damaged(folder, f"{MANIFEST_FILE} has no format version")
    if version > FORMAT_VERSION:
        raise InputError(
            f"The model in {folder} has the newer format version {version}, and this pasca reads "
            f"up to version {FORMAT_VERSION}: upgrade pasca."
        )
    try:
        return Manifest.model_validate(document)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        reason = f"a bad field {shown(place)}" if place else "fields that disagree"
        raise _damaged(folder, f"{MANIFEST_FILE} has {reason}") from None


def _require_replaceable(folder: Path) -> None:
    if folder.is_dir() and all(path.name.startswith(DRAFT_PREFIX) for path in folder.iterdir()):
        return
    with suppress(InputError):
        if folder.is_dir() and _read_document(folder):
            return
    raise InputError(f"{folder} already exists and is not a model: choose a new or empty folder.")


def _move_in(draft: Path, folder: Path) -> None:
    """The manifest moves last. Until it has, a failure puts the old weights back."""
    weights, old_weights = folder / WEIGHTS_FILE, draft / "old"
    try:
        if weights.is_file():
            weights.replace(old_weights)
        (draft / WEIGHTS_FILE).replace(weights)
        (draft / MANIFEST_FILE).replace(folder / MANIFEST_FILE)
    finally:
        if (draft / MANIFEST_FILE).exists():
            if old_weights.exists():
                old_weights.replace(weights)
            elif not (draft / WEIGHTS_FILE).exists():
                weights.unlink()
