"""A snapshot's folder: `snapshot.json`, and a folder of content that it names and checksums.

Content is never written twice under one name. So a new snapshot can be copied over an old one,
`snapshot.json` last, while a server still has the old arrays mapped.
"""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Final, Literal

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from pasca_runtime.errors import InputError
from pasca_runtime.plan import Facts, Plan
from pasca_runtime.rows import RowEncoder

FORMAT: Final = "pasca-snapshot"
FORMAT_VERSION: Final = 2
MANIFEST_FILE = "snapshot.json"
PLAN_FILE = "plan.json"

_FileName = Annotated[str, Field(pattern=r"^\w[\w.-]*$")]


class Manifest(BaseModel):
    format: Literal["pasca-snapshot"] = FORMAT
    format_version: Literal[1, 2] = 1
    facts: Facts
    content: _FileName
    sha256: dict[_FileName, str]


@dataclass(frozen=True)
class Snapshot:
    facts: Facts
    plan: Plan
    arrays: Mapping[str, np.ndarray]

    @cached_property
    def node_encoder(self) -> RowEncoder:
        return RowEncoder(self.plan.encoders, self.plan.tables[self.plan.target].ranges)

    @cached_property
    def extra_encoders(self) -> dict[str, RowEncoder]:
        return {name: RowEncoder(encoders, {}) for name, encoders in self.plan.extras.items()}

    @cached_property
    def message_encoders(self) -> list[tuple[RowEncoder, RowEncoder]]:
        """For each message, those of its narrow and of its wide part."""
        ranges = {name: table.ranges for name, table in self.plan.tables.items()}
        return [
            (RowEncoder(each.narrow, ranges[each.table]), RowEncoder(each.wide, ranges[each.table]))
            for each in self.plan.messages
        ]

    def rows(self, name: str, places: np.ndarray) -> np.ndarray:
        """These rows of an array, which may be stored as CSR, with zeros for a place of -1."""
        if name in self.arrays:
            return rows_at(self.arrays[name], places)
        indptr, indices, values, shape = (
            self.arrays[f"{name}.{part}"] for part in ("indptr", "indices", "values", "shape")
        )
        found = np.zeros((len(places), shape[1]), np.float32)
        for row, place in zip(found, places.tolist(), strict=True):
            if place >= 0:
                entries = slice(indptr[place], indptr[place + 1])
                row[indices[entries]] = values[entries]
        return found

    def find(self, table: str, ids: Iterable[str]) -> list[int]:
        """Each id's stored row, or -1."""
        number = list(self.plan.tables).index(table)
        known, rows = (self.arrays[f"table{number}.{part}"] for part in ("keys", "key_rows"))
        keys = id_keys(ids)
        if not len(known):
            return [-1] * len(keys)
        places = known.searchsorted(keys)
        is_found = known.take(places, mode="clip") == keys
        return list(np.where(is_found, rows.take(places, mode="clip"), -1).tolist())

    def ids_of(self, nodes: Iterable[int]) -> list[str]:
        text, starts = self.arrays["ids.text"], self.arrays["ids.starts"]
        return [text[starts[node] : starts[node + 1]].tobytes().decode() for node in nodes]


def rows_at(array: np.ndarray, places: np.ndarray) -> np.ndarray:
    found: np.ndarray = array.take(places, axis=0)
    found[places < 0] = 0
    return found


def id_keys(ids: Iterable[str]) -> np.ndarray:
    """64 bits for each id. Among a billion, two share a key in one snapshot of forty."""
    digests = (
        hashlib.blake2b(each.encode(errors="replace"), digest_size=8).digest() for each in ids
    )
    return np.frombuffer(b"".join(digests), "<u8")


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_manifest(folder: Path) -> Manifest:
    try:
        document = json.loads((folder / MANIFEST_FILE).read_bytes())
    except OSError:
        is_model = (folder / "model.json").exists()
        raise InputError(
            f"{folder} is {'a model, and ' * is_model}not a snapshot, as it has no readable "
            f"{MANIFEST_FILE}: pasca snapshot writes one."
        ) from None
    except (ValueError, RecursionError):
        raise _damaged(folder, f"{MANIFEST_FILE} is not JSON") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f"{folder / MANIFEST_FILE} does not describe a pasca snapshot.")
    if isinstance(version := document.get("format_version"), int) and version > FORMAT_VERSION:
        raise InputError(
            f"The snapshot in {folder} has the newer format version {version}, and this runtime "
            f"reads up to version {FORMAT_VERSION}: upgrade it."
        )
    try:
        return Manifest.model_validate(document)
    except ValidationError:
        raise _damaged(folder, f"{MANIFEST_FILE} has a bad field") from None


def open_snapshot(path: str | os.PathLike[str], verify: bool = True) -> Snapshot:
    # A link may be pointed elsewhere meanwhile.
    folder = Path(path).expanduser().resolve()
    manifest, arrays = read_manifest(folder), {}
    content = folder / manifest.content
    if content_name(manifest.sha256) != manifest.content:
        raise _damaged(folder, f"{MANIFEST_FILE} has lost or changed a checksum")
    try:
        for name, digest in manifest.sha256.items():
            if (verify or name == PLAN_FILE) and checksum(content / name) != digest:
                raise _damaged(folder, f"{name} does not match its checksum")
            if name.endswith(".npy"):
                # A plain view is indexed several times as fast as a `memmap`.
                arrays[name.removesuffix(".npy")] = np.asarray(np.load(content / name, "r"))
        plan = Plan.model_validate_json((content / PLAN_FILE).read_bytes())
    except InputError:
        raise
    except OSError as error:
        raise _damaged(folder, f"{Path(error.filename or content).name} cannot be read") from None
    except (ValueError, EOFError):
        raise _damaged(folder, "a file is cut short or altered") from None
    return Snapshot(manifest.facts, plan, arrays)


def content_name(checksums: Mapping[str, str]) -> str:
    digest = hashlib.sha256(json.dumps(checksums, sort_keys=True).encode()).hexdigest()
    return f"content-{digest[:16]}"


def _damaged(folder: Path, reason: str) -> InputError:
    return InputError(f"The snapshot in {folder} is damaged ({reason}): copy or make it again.")
