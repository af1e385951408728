"""Expected hypervolume improvement (PaSca section 4.1) of a trial that yields several results."""

import numpy as np
import torch
from botorch.acquisition.multi_objective.analytic import ExpectedHypervolumeImprovement
from botorch.utils.multi_objective.box_decompositions import FastNondominatedPartitioning
from torch import Tensor

from pasca.suggest.pareto import Floats, pareto_mask

# The most points of the front that are kept, by the number of objectives.
_FRONT_ROWS = {1: 1, 2: 40, 3: 10}
_FAR = 1e10


class Improvement:
    """BoTorch's analytic EHVI (Yang et al. 2019), taken cell by cell.

    The region that the front leaves undominated is cut into boxes. A trial's levels rise and fall
    together, so each box is credited to the one level that expects most of it. With a single level
    this is plain EHVI, and with a single objective, expected improvement.
    """

    def __init__(self, front: Floats, reference: Floats) -> None:
        """front: [rows, objectives]. With two objectives, boxes are strips along the first."""
        front = front[(front < reference).all(axis=1)]
        front = _thin(front[pareto_mask(front)], _FRONT_ROWS[len(reference)])
        self._dimensions = len(reference)
        if self._dimensions == 1:  # BoTorch wants two objectives: add one, and never look at it.
            front, reference = np.hstack([front, np.zeros_like(front)]), np.append(reference, 1.0)
        corner = torch.from_numpy(-reference)  # BoTorch maximises.
        boxes = FastNondominatedPartitioning(corner, torch.from_numpy(-front))
        self._ehvi = ExpectedHypervolumeImprovement(None, corner.tolist(), boxes)
        bounds = boxes.get_hypercell_bounds().clamp_max(_FAR)  # [2, boxes, objectives]
        if self._dimensions == 1:
            bounds = bounds[:, bounds[0, :, 0].argmax(), None]
        # Boxes share most of their edges, so each objective's distinct edges are evaluated once.
        self._edges = [
            bounds[..., column].unique(return_inverse=True) for column in range(self._dimensions)
        ]

    def __call__(self, mean: Tensor, deviation: Tensor, chance: Tensor) -> Tensor:
        """mean, deviation: [points, levels, objectives]; chance: [points, levels] -> [points]."""
        volumes = chance[..., None]
        for column, (edges, (lower, upper)) in enumerate(self._edges):
            # Psi(a, a) is the expected excess over a, so a difference is a box's expected side.
            excess = self._ehvi.psi(
                edges, edges, -mean[..., column, None], deviation[..., column, None]
            )
            volumes = volumes * (excess[..., lower] - excess[..., upper]).clamp_min(0)
        return volumes.amax(dim=1).sum(dim=-1)


def _thin(front: Floats, most: int) -> Floats:
    """Keep each objective's best row, and then whichever lies farthest from those kept."""
    if len(front) <= most:
        return front
    unit = front / np.maximum(np.ptp(front, axis=0), 1e-12)
    kept = list(dict.fromkeys(front.argmin(axis=0).tolist()))
    gaps = np.abs(unit[:, None] - unit[kept]).sum(axis=-1).min(axis=1)
    while len(kept) < most:
        kept.append(int(gaps.argmax()))
        gaps = np.minimum(gaps, np.abs(unit - unit[kept[-1]]).sum(axis=-1))
    return front[kept]
