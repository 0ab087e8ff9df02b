import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evreef_data.poses import Trajectory
from evreef_scene.transforms import pose
from evreef_sim.imu import Imu, ImuConfig


def circle(duration_s, rate_hz=300):
    """Radius 2 m at 0.5 rad/s to starboard, with the camera looking ahead."""
    t_s = np.arange(round(duration_s * rate_hz) + 1) / rate_hz
    ahead = pose(rpy=(np.pi / 2, 0, np.pi / 2))
    poses = [pose(rpy=(0, 0, t / 2)) @ pose((0, -2, 0)) @ ahead for t in t_s]
    return Trajectory.from_matrices(t_s, poses)


def measure(pieces, config, seed=0, step_s=1 / 300):
    imu = Imu(config, np.random.default_rng(seed), step_s)
    parts = [imu.feed(piece) for piece in pieces] + [imu.finish()]
    return [np.concatenate(column) for column in zip(*parts, strict=True)]


@pytest.mark.parametrize("rate_hz", [30, 100, 300])
def test_a_steady_turn(rate_hz):
    t_us, accel, gyro = measure([circle(2, rate_hz)], ImuConfig(), step_s=1 / rate_hz)
    assert t_us.tolist() == list(range(0, 2_000_001, 5000))
    np.testing.assert_allclose(accel, np.tile([0.5, -9.81, 0], (401, 1)), atol=0.01)
    np.testing.assert_allclose(accel[10:-10], np.tile([0.5, -9.81, 0], (381, 1)), atol=1e-4)
    np.testing.assert_allclose(gyro, np.tile([0, 0.5, 0], (401, 1)), atol=1e-9)


@given(st.sets(st.integers(1, 499), max_size=12))
def test_pieces_leave_no_seams(cuts_ms):
    path, config = circle(0.5), ImuConfig(noise=True)
    pieces = []
    for start, end in itertools.pairwise(np.array([0, *sorted(cuts_ms), 500]) / 1000):
        t_s = np.r_[start, path.t_s[(path.t_s > start + 1e-9) & (path.t_s < end - 1e-9)], end]
        pieces.append(Trajectory.from_matrices(t_s, path.matrices(t_s)))
    for cut, whole in zip(measure(pieces, config), measure([path], config), strict=True):
        np.testing.assert_allclose(cut, whole, atol=1e-8)


def test_noise_has_its_stated_density_and_follows_the_seed():
    still = [Trajectory([0, 60], np.zeros((2, 3)), [[0, 0, 0, 1]] * 2)]
    config = ImuConfig(noise=True, accel_walk=0, gyro_walk=0)
    _, accel, gyro = measure(still, config)
    np.testing.assert_allclose(accel.std(axis=0), 2e-3 * 200**0.5, rtol=0.03)
    np.testing.assert_allclose(gyro.std(axis=0), 2e-4 * 200**0.5, rtol=0.03)
    assert 1e-4 < np.abs(gyro.mean(axis=0)).max() < 1e-2
    assert (measure(still, config)[1] == accel).all()
    assert (measure(still, config, seed=1)[1] != accel).all()
