"""Propagation of matrices that no worker can hold, as tiles in the message store."""

from pasca.shards.engine import Shards
from pasca.shards.graph import GraphRows
from pasca.shards.layout import Layout, NoRoomError
from pasca.shards.tiles import Matrix, Operator

__all__ = ["GraphRows", "Layout", "Matrix", "NoRoomError", "Operator", "Shards"]
