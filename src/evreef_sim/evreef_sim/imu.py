"""An inertial unit at the camera, with the camera's axes, from the camera's path alone."""

import math
from typing import Annotated, NamedTuple

import msgspec
import numpy as np

from evreef_data.config import Config
from evreef_data.poses import Trajectory
from evreef_scene.hydrodynamics import GRAVITY_M_S2

_SHORTEST_SPAN_S = 0.01

Deviation = Annotated[float, msgspec.Meta(ge=0, le=1000)]


class ImuConfig(Config, frozen=True):
    """Exact unless `noise` is set. The default figures are typical of a consumer MEMS unit."""

    rate_hz: Annotated[float, msgspec.Meta(ge=1, le=10_000)] = 200.0
    noise: bool = False
    accel_noise: Deviation = 2e-3  # m/s^2 per root hertz.
    gyro_noise: Deviation = 2e-4  # rad/s per root hertz.
    accel_bias: Deviation = 0.03  # m/s^2: the deviation of the bias at time 0.
    gyro_bias: Deviation = 3e-3  # rad/s.
    accel_walk: Deviation = 3e-4  # m/s^2 per root second: the drift of the bias.
    gyro_walk: Deviation = 2e-5  # rad/s per root second.


class ImuSamples(NamedTuple):
    t_us: np.ndarray  # (n,) int64.
    accel: np.ndarray  # (n, 3) specific force in m/s^2: at rest, 9.81 upwards.
    gyro: np.ndarray  # (n, 3) rad/s.


class Imu:
    """Feed it consecutive pieces of a path from time 0, then call `finish` for the last samples.

    `step_s` is the time between the path's rows. Differences span a whole number of rows, which
    is exact for a path that is straight between them, wherever the pieces are cut.
    """

    def __init__(self, config: ImuConfig, rng: np.random.Generator, step_s: float = 1 / 300):
        self._config, self._rng = config, rng
        self._span_s = step_s * math.ceil(_SHORTEST_SPAN_S / step_s - 1e-6)
        self._rows = np.empty((0, 8))
        self._count = 0
        self._bias = rng.standard_normal(6) * np.repeat([config.accel_bias, config.gyro_bias], 3)

    def feed(self, piece: Trajectory) -> ImuSamples:
        """The samples that the path so far decides. They trail its end by 10 ms or one row."""
        rows = np.column_stack([piece.t_s, piece.positions, piece.quaternions])
        if len(self._rows):
            rows = rows[piece.t_s > self._rows[-1, 0]]
        self._rows = np.vstack([self._rows, rows])
        end_s = self._rows[-1, 0]
        return self._sample(end_s - self._span_s if end_s >= 2 * self._span_s else -1.0)

    def finish(self) -> ImuSamples:
        """The remaining samples, up to and including the end of the path."""
        return self._sample(self._rows[-1, 0] + 1e-9 if len(self._rows) else -1.0)

    def _sample(self, until_s: float) -> ImuSamples:
        rate_hz, rows = self._config.rate_hz, self._rows
        index = np.arange(self._count, math.floor(until_s * rate_hz) + 1)
        t_us = np.rint(index * 1e6 / rate_hz).astype(np.int64)
        if not len(index):
            return ImuSamples(t_us, np.empty((0, 3)), np.empty((0, 3)))
        path = Trajectory(rows[:, 0], rows[:, 1:4], rows[:, 4:])
        values = _measure(path, t_us / 1e6, min(self._span_s, max(rows[-1, 0] / 2, 1e-6)))
        if self._config.noise:
            values += self._errors(len(index))
        self._count += len(index)
        self._rows = rows[max(np.searchsorted(rows[:, 0], until_s - 2 * self._span_s) - 1, 0) :]
        return ImuSamples(t_us, values[:, :3], values[:, 3:])

    def _errors(self, count: int) -> np.ndarray:
        config, root_hz = self._config, math.sqrt(self._config.rate_hz)
        white, steps = self._rng.standard_normal((count, 2, 6)).transpose(1, 0, 2)
        steps = steps * np.repeat([config.accel_walk, config.gyro_walk], 3) / root_hz
        bias = np.cumsum(np.vstack([self._bias, steps]), axis=0)
        self._bias = bias[-1]
        return bias[:-1] + white * np.repeat([config.accel_noise, config.gyro_noise], 3) * root_hz


def _measure(path: Trajectory, t_s: np.ndarray, span_s: float) -> np.ndarray:
    """(n, 6) by central differences, which slide inwards at the ends of the path."""
    middle = np.clip(t_s, span_s, max(path.t_s[-1] - span_s, span_s))
    times = np.concatenate([t_s, middle - span_s, middle, middle + span_s])
    now, before, centre, after = path.matrices(times).reshape(4, -1, 4, 4)
    accel = (before - 2 * centre + after)[:, :3, 3] / span_s**2 - (0, 0, GRAVITY_M_S2)
    turn = before[:, :3, :3].transpose(0, 2, 1) @ after[:, :3, :3]
    axis = (turn - turn.transpose(0, 2, 1))[:, (2, 0, 1), (1, 2, 0)] / 2
    angle = np.arctan2(np.linalg.norm(axis, axis=1), (np.trace(turn, axis1=1, axis2=2) - 1) / 2)
    gyro = axis / np.sinc(angle / np.pi)[:, None] / (2 * span_s)
    return np.hstack([np.einsum("nji,nj->ni", now[:, :3, :3], accel), gyro])
