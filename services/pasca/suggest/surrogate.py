"""A Gaussian process for one objective: fitted rarely, conditioned for every suggestion."""

import math
from typing import Any

import numpy as np
import torch
from gpytorch.constraints import GreaterThan
from gpytorch.distributions import MultivariateNormal
from gpytorch.kernels import Kernel
from gpytorch.likelihoods import GaussianLikelihood
from gpytorch.mlls import ExactMarginalLogLikelihood
from gpytorch.models import ExactGP
from scipy.optimize import Bounds, minimize
from torch import Tensor
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from pasca.suggest.pareto import Floats

_FIT_STEPS = 15
_LEAST_NOISE = 1e-3
_TYPICAL_NOISE = 0.1
_NOISE_SPREAD = 1.5
_PRIOR_SPREAD = 0.75
# How far a logarithm may move in a fit. It keeps the line search among well-conditioned matrices.
_REACH = 5.0
_MEAN_VARIANCE = 1.0
_FIELD_VARIANCE = 1.5  # Typical, summed over the fields.


class FieldKernel(Kernel):  # type: ignore[misc]
    """Each field's own effect, plus a Matérn 5/2 term for how the fields interact.

    A field has one weight in each term, however many columns it takes. The first term carries what
    was learnt about a value to points that share nothing else, which a few dozen trials need.
    """

    def __init__(self, groups: Tensor, fields: int) -> None:
        super().__init__()
        self.groups = groups  # [columns]
        count = int(groups.max()) + 1
        is_hint = torch.arange(count) >= fields
        share = math.sqrt(_FIELD_VARIANCE / fields)
        own = torch.where(is_hint, 1.0, share).double()
        joint = torch.full_like(own, share)
        self.typical = torch.cat([own, joint, own.new_ones(1)]).log()
        # Logarithms of each weight's ratio to its typical value.
        self.offsets = torch.nn.Parameter(torch.zeros_like(self.typical))

    def forward(self, x1: Tensor, x2: Tensor, diag: bool = False, **_: Any) -> Tensor:
        """x1: [n, columns], x2: [m, columns] -> [n, m], or [n] for the diagonal."""
        weights: Tensor = (self.typical + self.offsets).exp().square()
        own, joint = weights[:-1].view(2, -1)[:, self.groups].unbind()
        if diag:
            return _MEAN_VARIANCE + (x1 * x2) @ own + weights[-1]
        squares = (x1.square() @ joint)[:, None] + x2.square() @ joint - 2 * (x1 * joint) @ x2.T
        distance = (5 * squares.clamp_min(1e-12)).sqrt()
        matern = (1 + distance + distance.square() / 3) * (-distance).exp()
        return _MEAN_VARIANCE + (x1 * own) @ x2.T + weights[-1] * matern


class Surrogate(ExactGP):  # type: ignore[misc]
    """Hyperparameters for standardised targets. Unfitted, they are the priors' modes."""

    def __init__(self, groups: np.ndarray, fields: int) -> None:
        likelihood = GaussianLikelihood(noise_constraint=GreaterThan(_LEAST_NOISE)).double()
        super().__init__(None, None, likelihood)
        self.kernel = FieldKernel(torch.from_numpy(groups), fields)
        self.likelihood.noise = torch.tensor(_TYPICAL_NOISE, dtype=torch.float64)

    def forward(self, x: Tensor) -> MultivariateNormal:
        return MultivariateNormal(x.new_zeros(len(x)), self.kernel(x))

    def fit(self, features: Floats, targets: Floats) -> None:
        """Maximise the posterior of the hyperparameters. features: [n, columns], targets: [n]."""
        x, y = torch.from_numpy(features), _standardise(torch.from_numpy(targets))[0]
        self.set_train_data(x, y, strict=False)
        evidence = ExactMarginalLogLikelihood(self.likelihood, self).train()

        parameters = list(self.parameters())

        def loss_and_gradient(vector: Floats) -> tuple[float, Floats]:
            vector_to_parameters(torch.tensor(vector), parameters)
            noise = (self.likelihood.noise / _TYPICAL_NOISE).log() / _NOISE_SPREAD
            surprise = torch.cat([self.kernel.offsets / _PRIOR_SPREAD, noise]).square().sum() / 2
            loss = surprise - len(y) * evidence(self.forward(x), y)
            return loss.item(), parameters_to_vector(torch.autograd.grad(loss, parameters)).numpy()

        # Not BoTorch's fitting loop, which changes the whole process's warning filters and threads.
        start = parameters_to_vector(parameters).detach().numpy()
        options = {"maxiter": _FIT_STEPS, "ftol": 1e-3}
        bounds = Bounds(start - _REACH, start + _REACH)
        with torch.enable_grad():
            best = minimize(loss_and_gradient, start, jac=True, bounds=bounds, options=options)
        if not np.isfinite(best.fun):
            raise ArithmeticError("the marginal likelihood is not finite")
        vector_to_parameters(torch.tensor(best.x), parameters)


class Posterior:
    """A surrogate given data (Rasmussen and Williams 2006, Algorithm 2.1).

    All levels share the kernel, so one factorisation serves them. Rows of `features` beyond those
    of `targets` are points with no result: they are taken to turn out as predicted, which leaves
    the mean alone and removes the doubt around them (Ginsbourger et al. 2010, kriging believer).
    """

    @torch.no_grad()
    def __init__(self, surrogate: Surrogate, features: Floats, targets: Floats) -> None:
        """features: [n + pending, columns], targets: [n, levels]."""
        self._kernel = surrogate.kernel.forward
        self._x = torch.from_numpy(features)
        y, self._centre, self._spread = _standardise(torch.from_numpy(targets))
        covariance = self._kernel(self._x, self._x)
        covariance.diagonal().add_(surrogate.likelihood.noise)
        self._root = torch.linalg.cholesky(covariance)
        known = self._root[: len(y), : len(y)]
        self._whitened = torch.linalg.solve_triangular(known, y, upper=False)

    @torch.no_grad()
    def predict(self, features: Floats) -> tuple[Tensor, Tensor]:
        """Mean and standard deviation, each [points, levels]. Luck is not counted as promise."""
        x = torch.from_numpy(features)
        cross = torch.linalg.solve_triangular(self._root, self._kernel(self._x, x), upper=False)
        mean = cross[: len(self._whitened)].T @ self._whitened
        variance = self._kernel(x, x, diag=True) - cross.square().sum(dim=0)
        deviation = variance.clamp_min(1e-12).sqrt()[:, None]
        return self._centre + self._spread * mean, self._spread * deviation


def _standardise(targets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    centre = targets.mean(dim=0)
    spread = targets.std(dim=0, correction=0).maximum(1e-6 * centre.abs()).clamp_min(1e-12)
    return (targets - centre) / spread, centre, spread
