"""Space files and architecture files."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from pasca.documents import read_fields
from pasca.errors import InputError
from pasca.sgap.architecture import PRESETS, Architecture
from pasca.sgap.records import ModelRecord

Given = str | PathLike[str] | Mapping[str, Any]


def read_space(space: Given) -> str | dict[str, Any]:
    """A space's name, or the fields of its file."""
    if isinstance(space, str) and space.lower() in ("default", "paper"):
        return space.lower()
    return _fields(space, "default, paper")


def read_architecture(arch: Given) -> dict[str, Any]:
    """A train job's `arch` and `settings`.

    A file holds an architecture's fields and any settings, or a model's JSON document.
    """
    if isinstance(arch, str) and arch.lower() in PRESETS:
        return {"arch": PRESETS[arch.lower()]}
    fields = _fields(arch, ", ".join(PRESETS))
    flat: dict[str, Any] = {}
    for name, value in fields.items():
        if name in ("architecture", "settings") and isinstance(value, Mapping):
            flat.update(value)
        elif name not in ModelRecord.model_fields or name in ("architecture", "settings"):
            flat[name] = value
    architecture = {name: flat.pop(name) for name in Architecture.model_fields if name in flat}
    if members := fields.get("members"):  # Each has settings of its own.
        return {"arch": architecture, "members": members}
    return {"arch": architecture, "settings": flat}


def _fields(given: Given, names: str) -> dict[str, Any]:
    if isinstance(given, Mapping):
        return dict(given)
    path = Path(given).expanduser()
    if not path.is_file():
        raise InputError(f"{str(given)!r} is neither a file nor one of {names}.")
    fields = read_fields(path, "pre_steps: 2")
    return {str(name).strip().lower().replace("-", "_"): value for name, value in fields.items()}
