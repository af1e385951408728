"""The stored form of a training's state: one safetensors file, so nothing is unpickled."""

import json
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from pasca.errors import PascaError

Groups = dict[str, dict[str, Tensor]]

_VERSION = 1


def pack(groups: Mapping[str, Mapping[str, Tensor]], facts: Mapping[str, Any]) -> bytes:
    """`facts` is whatever JSON can hold."""
    tensors = {
        f"{group}/{name}": tensor.detach().cpu().clone(memory_format=torch.contiguous_format)
        for group, members in groups.items()
        for name, tensor in members.items()
    }
    # safetensors reads its own metadata from files only, not from bytes.
    text = bytearray(json.dumps({"version": _VERSION, "facts": facts}), "utf-8")
    return safetensors.torch.save(tensors | {"header": torch.frombuffer(text, dtype=torch.uint8)})


def unpack(checkpoint: bytes) -> tuple[Groups, dict[str, Any]]:
    tensors = safetensors.torch.load(checkpoint)
    header = json.loads(tensors.pop("header").numpy().tobytes())
    if header["version"] > _VERSION:
        raise PascaError("A newer pasca saved this training's checkpoint; upgrade the workers.")
    groups: Groups = defaultdict(dict)
    for key, tensor in tensors.items():
        group, name = key.split("/", 1)
        groups[group][name] = tensor
    return groups, header["facts"]
