"""How a blend joins its members: it adds up their evidence, each times a factor of its own.

Evidence is a logarithm, so one factor sets both a member's share and how sure it is taken to be.
"""

import numpy as np

from pasca_runtime.outputs import Task, sigmoid, softmax

# No member can rule a class out alone.
_LEAST = 1e-4


def evidence(task: Task, outputs: np.ndarray) -> np.ndarray:
    """[rows, outputs], from a member's outputs before any calibration."""
    if task == "regression":
        return outputs
    against = 0 if task == "classification" else np.log(1 - outputs.clip(max=1) + _LEAST)
    return np.asarray(np.log(outputs + _LEAST) - against)


def concluded(task: Task, total: np.ndarray) -> np.ndarray:
    """A blend's outputs, from the sum of its evidence."""
    if task == "regression":
        return total
    return softmax(total) if task == "classification" else sigmoid(total)
