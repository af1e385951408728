"""What to train: an architecture, or an exported model once more."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import BaseModel

from pasca.errors import InputError
from pasca.jobs.train.spec import TrainSpec
from pasca.keywords import StrPath
from pasca.local.documents import read_architecture
from pasca.validation import checked

if TYPE_CHECKING:
    from pasca.deliver.bundle import Manifest
    from pasca.graph.graph import Graph


@dataclass(frozen=True)
class Training:
    """A train job as it was asked for. A refit keeps every choice that is not given anew."""

    spec: TrainSpec
    refitted: "Manifest | None"

    @classmethod
    def given(cls, options: Mapping[str, Any], bundle: StrPath | None) -> Self:
        arch: Any = options.get("arch")
        manifest = None
        if (arch is None) == (bundle is None):
            raise InputError("Give either `arch`, such as `arch='pasca-v3'`, or `from_` a model.")
        if bundle is None:
            usual = read_architecture(arch.model_dump() if isinstance(arch, BaseModel) else arch)
        else:
            from pasca.deliver.bundle import read_bundle

            manifest = read_bundle(Path(bundle))[0]
            usual = _choices_of(manifest)
        spec = checked(TrainSpec, {**usual, **options, "arch": usual["arch"]})
        settings = usual.get("settings", {}) | spec.settings
        return cls(spec.model_copy(update={"settings": settings}), manifest)

    @property
    def table_options(self) -> dict[str, Any]:
        """How tables are read, unless an option says otherwise."""
        return dict(self.refitted.options if self.refitted else {}) | {"seed": self.spec.seed}

    def spec_for(self, read: Callable[[], "Graph"]) -> TrainSpec:
        """The spec, with a refitted model's positive class if the graph has the same classes."""
        manifest = self.refitted
        if manifest and manifest.positive is not None and self.spec.positive is None:
            graph = read()
            if set(graph.classes[: graph.trained_classes]) == set(manifest.classes):
                return self.spec.model_copy(update={"positive": manifest.positive})
        return self.spec


def _choices_of(manifest: "Manifest") -> dict[str, Any]:
    return {
        "arch": manifest.record.architecture,
        "settings": {} if manifest.record.members else dict(manifest.record.settings),
        "members": manifest.record.members,
        "metric": manifest.metric,
        "inductive": manifest.inductive,
        "neighbour_labels": manifest.record.reads_labels,
        "structural_features": manifest.structure.dimension if manifest.structure else None,
        "max_paths": len(manifest.paths),
        "path": [path.name for path in manifest.paths],
        # With another seed, the nodes that the model was trained on would be tested.
        "seed": manifest.options.seed,
    }
