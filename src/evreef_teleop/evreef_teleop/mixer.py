"""From a wanted force and torque to thruster setpoints."""

from collections.abc import Sequence

import numpy as np
from numba import njit
from numpy.typing import ArrayLike

from evreef_scene.thrusters import Thruster, allocation_matrix
from evreef_scene.vectors import look_up

_PRIORITY = (0, 5, 2, 1, 3, 4)  # Surge, yaw, heave, sway, roll, pitch.
_WEAKEST_AXIS = 0.05  # Of the strongest; a weaker one is left to itself.


class ThrusterMixer:
    """Least-squares allocation. A wrench is force, then torque about `about`, in the body frame.

    A wrench beyond the thrusters is scaled down whole, so it keeps its direction.
    """

    def __init__(self, thrusters: Sequence[Thruster], about: ArrayLike = (0, 0, 0)) -> None:
        matrix = allocation_matrix(thrusters, about)
        arm_m = max(np.linalg.norm(matrix[3:], axis=0).max(), 0.01)
        scaled = matrix / np.repeat([1.0, arm_m], 3)[:, None]
        floor = _WEAKEST_AXIS * np.linalg.norm(scaled, 2)
        kept: list[int] = []
        for axis in _PRIORITY:
            if np.linalg.matrix_rank(scaled[[*kept, axis]], floor) > len(kept):
                kept.append(axis)
        self.steerable = np.isin(np.arange(6), kept)
        self.can_sway = bool(self.steerable[:2].all())
        self.thrust_from_wrench = np.zeros((len(thrusters), 6))
        self.thrust_from_wrench[:, kept] = np.linalg.pinv(matrix[kept])
        self.curves = np.array([thruster.inverse_curve() for thruster in thrusters])

    def setpoints(self, wrench: ArrayLike) -> np.ndarray:
        return mix(self.thrust_from_wrench, self.curves, np.array(wrench, float))

    def effort(self, wrenches: np.ndarray) -> np.ndarray:
        """For (..., 6) wrenches, the share of its limit that the busiest thruster needs."""
        thrusts = wrenches @ self.thrust_from_wrench.T
        limits = np.abs(np.where(thrusts > 0, self.curves[:, 0, -1], self.curves[:, 0, 0]))
        return np.divide(np.abs(thrusts), limits, np.zeros_like(thrusts), where=limits > 0).max(-1)

    def full_scale(self) -> np.ndarray:
        """The most that each axis gives alone in both directions: a stick's full travel."""
        effort = np.maximum(self.effort(np.eye(6)), self.effort(-np.eye(6)))
        return np.divide(1.0, effort, np.zeros(6), where=effort > 0)


@njit(cache=True)
def mix(thrust_from_wrench: np.ndarray, curves: np.ndarray, wrench: np.ndarray) -> np.ndarray:
    values, effort = np.zeros(len(curves)), 1.0
    for i in range(len(curves)):
        for axis in range(6):
            values[i] += thrust_from_wrench[i, axis] * wrench[axis]
        limit = curves[i, 0, -1 if values[i] > 0 else 0]
        if limit != 0:  # A one-way thruster simply rests.
            effort = max(effort, values[i] / limit)
    for i in range(len(curves)):
        values[i] = look_up(curves[i], values[i] / effort) if abs(values[i]) > 1e-9 else 0.0
    return values
