"""Columns that come ready with the graph, as an input."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from pasca.graph.blocks import Block
from pasca.sgap.engine import Engine, Matrix
from pasca.sgap.inputs.base import Input
from pasca.sgap.shape import Shape, Work


@dataclass(frozen=True)
class Ready(Input):
    """What lies along one of a job's paths, numbered from the most telling, or an extra."""

    block: Block

    def width(self, shape: Shape) -> int:
        return shape.blocks[self.block].width

    def source_width(self, shape: Shape) -> int:
        return self.width(shape)

    def keys(self) -> list[str]:
        return [f"block/{self.block}"]

    def sources(self, engine: Engine[Matrix]) -> Iterator[tuple[slice, Iterable[Matrix]]]:
        yield slice(None), [engine.block(self.block)]

    def work(self, shape: Shape, outputs: int, projecting: bool) -> Work:
        return Work(shape.nodes * self.width(shape) * outputs, shape.blocks[self.block].work)

    def held_columns(self, shape: Shape, outputs: int) -> int:
        return outputs
