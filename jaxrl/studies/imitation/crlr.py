"""CRLR: logistic regression on codes, under sample weights that untangle them (Shen et al. 2018).

The fit is convex and its inputs are one-hot, so SciPy's L-BFGS does it on a sparse matrix.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from scipy import optimize, sparse, special

from jaxrl.studies.imitation.losses import balancing_loss

BALANCE_WEIGHT, STEP_SIZE = 0.1, 3e-4
_ITERATIONS, _MAX_HALVINGS = 100, 40

_balance = jax.jit(jax.value_and_grad(balancing_loss), static_argnums=2)


class Logistic(NamedTuple):
    coefficients: np.ndarray  # [P, K, A]
    intercept: np.ndarray  # [A]
    entropies: np.ndarray  # [N]; each sample's cross-entropy.


def fit_logistic(
    codes: np.ndarray, actions: np.ndarray, weights: np.ndarray, *, num_codes: int, num_actions: int
) -> Logistic:
    """Minimise Σ weight × cross-entropy + ½ ‖coefficients‖², with weights scaled to a mean of 1."""
    size, cells = codes.shape
    columns = (codes + num_codes * np.arange(cells)).ravel()
    inputs = sparse.csr_array(
        (np.ones(codes.size), columns, cells * np.arange(size + 1)), (size, cells * num_codes)
    )
    targets, weights = np.eye(num_actions)[actions], weights / weights.mean()

    def unpack(flat: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        table = flat.reshape(-1, num_actions)
        return table[:-1], table[-1], special.log_softmax(inputs @ table[:-1] + table[-1], axis=1)

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        coefficients, _, log_chances = unpack(flat)
        errors = weights[:, None] * (np.exp(log_chances) - targets)
        value = 0.5 * np.sum(coefficients**2) - weights @ (targets * log_chances).sum(axis=1)
        return value, np.append(inputs.T @ errors + coefficients, errors.sum(axis=0))

    zeros = np.zeros((cells * num_codes + 1) * num_actions)
    best = optimize.minimize(
        objective, zeros, jac=True, method="L-BFGS-B", options={"maxiter": _ITERATIONS}
    )
    coefficients, intercept, log_chances = unpack(best.x)
    entropies = -(targets * log_chances).sum(axis=1)
    return Logistic(coefficients.reshape(cells, num_codes, -1), intercept, entropies)


def rebalance(
    weights: np.ndarray, codes: np.ndarray, entropies: np.ndarray, *, num_codes: int, steps: int
) -> np.ndarray:
    """Descend on Σ weight × cross-entropy + 0.1 × balancing loss. Weights [N] sum to 1.

    A step of 3e-4 dwarfs weights of 1 / N, so it is halved for as long as it would go uphill.
    """

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        balance, slope = jax.device_get(_balance(weights.astype(np.float32), codes, num_codes))
        return weights @ entropies + BALANCE_WEIGHT * balance, entropies + BALANCE_WEIGHT * slope

    (value, gradient), step_size = objective(weights), STEP_SIZE
    for _ in range(steps):
        while True:
            moved = np.abs(weights - step_size * (gradient - gradient.mean()))
            moved /= moved.sum()
            new_value, new_gradient = objective(moved)
            if new_value <= value:
                break
            step_size /= 2
            if step_size < STEP_SIZE / 2**_MAX_HALVINGS:
                return weights
        weights, value, gradient = moved, new_value, new_gradient
    return weights


def fit_crlr(
    codes: np.ndarray,  # [N, P]
    actions: np.ndarray,  # [N]
    *,
    num_codes: int,
    num_actions: int,
    rounds: int,
    steps: int,
    on_round: Callable[[int], None] = lambda done: None,
) -> tuple[Logistic, dict[str, float]]:
    """The last round's policy, and the balancing loss under its weights and under equal ones."""
    weights = equal = np.full(len(codes), 1 / len(codes))
    for done in range(1, rounds + 1):
        fit = fit_logistic(codes, actions, weights, num_codes=num_codes, num_actions=num_actions)
        if done < rounds:
            weights = rebalance(weights, codes, fit.entropies, num_codes=num_codes, steps=steps)
        on_round(done)
    figures = {
        name: float(_balance(each.astype(np.float32), codes, num_codes)[0])
        for name, each in (("first_balancing_loss", equal), ("balancing_loss", weights))
    }
    return fit, {"loss": float(weights @ fit.entropies), **figures}
