"""The memory that a model may take to score a graph, and what scoring it whole would take."""

import torch
from pydantic import BaseModel, ByteSize, Field

from pasca import gpu
from pasca.deliver.bundle import Manifest
from pasca.memory import available_memory
from pasca.sgap.shape import Shape
from pasca.sgap.stages import head_of, input_of
from pasca_kernels.panels import MAX_PANEL


class Budget(BaseModel):
    memory: ByteSize | None = Field(gt=0)

    def on(self, device: torch.device) -> int:
        """Bytes, as of now."""
        memory = self.memory or available_memory() // 2
        if device.type == "cpu":
            return memory
        with torch.cuda.device(device):
            return min(memory, gpu.budget(1.0))


def bytes_to_score_whole(manifest: Manifest, nodes: int, edges: int, feature_bytes: int) -> int:
    """An upper estimate. `edges` counts both directions."""
    if manifest.structure:  # The embedding as it is made, and then joined to the features.
        feature_bytes = 3 * (feature_bytes + 8 * nodes * manifest.structure.dimension)
    # Up to four hops of the first layer's product, of a slice of features, and of the scores.
    hidden = max(design.settings.hidden_size for design in manifest.record.designs)
    columns = hidden + min(manifest.width, MAX_PANEL) + manifest.predicts.soft_width
    # As made, and as trees read them.
    columns += sum(size.width for size in manifest.blocks.values()) // 2
    columns += manifest.extras.widths.get("fastrp", 0)
    columns += manifest.predicts.outputs * bool(manifest.record.members)
    columns += 4 * (manifest.predicts.outputs + 1) * manifest.record.reads_labels
    columns += _widest_whole_input(manifest) // 4
    weights = 12 * manifest.record.parameters
    return int(feature_bytes + 16 * nodes * columns + 64 * (edges + nodes) + weights)


def _widest_whole_input(manifest: Manifest) -> int:
    """A head without a first layer reads its input whole."""
    target, designs = manifest.predicts, manifest.record.designs
    shape = Shape(0, manifest.width, None, target.outputs, target.soft_width, {}, manifest.blocks)
    return max(
        input_of(each).width(shape) * (not head_of(each).widths(shape)[0]) for each in designs
    )
