import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist, pdist

from evreef_boids.motion import Swim
from evreef_boids.neighbours import sense
from evreef_boids.schools import NO_BALLS

NO_WEIGHTS = dict.fromkeys(["alignment", "cohesion", "separation", "leader"], 0)


def run(schools, duration_s, balls=NO_BALLS):
    states = [schools.states]
    for _ in range(round(duration_s * schools.step_hz)):
        schools.step(balls)
        states.append(schools.states)
    return np.array(states)


def polarisation(states):
    velocities = states[..., 3:6]
    headings = velocities / np.linalg.norm(velocities, axis=-1, keepdims=True)
    return np.linalg.norm(headings.mean(axis=-2), axis=-1)


def test_alignment_turns_scattered_headings_one_way(school):
    def after(weight):
        schools = school(weights=NO_WEIGHTS | {"alignment": weight}, radii={"perception_m": 1})
        angles = np.random.default_rng(0).uniform(-2, 2, 50)
        schools.velocities[:, :2] = 0.3 * np.c_[np.cos(angles), np.sin(angles)]
        return polarisation(run(schools, 3)[-1])

    assert after(1) > 0.95
    assert after(0) < 0.6


def test_cohesion_draws_fish_together(school):
    def spread(weight):
        schools = school(weights=NO_WEIGHTS | {"cohesion": weight}, radii={"perception_m": 1})
        return run(schools, 1.5)[-1, 1:, :3].std(axis=0).sum()

    assert spread(1) < 0.7 * spread(0)


def test_separation_keeps_a_distance(school):
    def nearest_m(weight):
        return pdist(run(school(weights={"separation": weight}), 10)[-1, :, :3]).min()

    assert nearest_m(1) > 0.09
    assert nearest_m(0) < 0.03


def test_the_school_follows_its_leader_round_a_turn(school):
    def behind_m(weight):
        schools = school(weights=NO_WEIGHTS | {"separation": 1, "leader": weight})
        schools.velocities[1:] = (0, 0.3, 0)
        last = run(schools, 10)[-1]
        return math.dist(last[0, :3], last[1:, :3].mean(axis=0))

    assert behind_m(1) < 0.3
    assert behind_m(0) > 2


@pytest.mark.parametrize(("depth_m", "sinking"), [(4.0, 0.25), (0.9, -0.25)])
def test_fish_turn_away_from_the_floor_and_the_surface(school, depth_m, sinking):
    def gap_m(weight):
        schools = school(size=2, spawn=(-4, 0, depth_m), weights=NO_WEIGHTS | {"obstacle": weight})
        schools.velocities[1] = (0.5, 0, sinking)
        depths_m = run(schools, 6)[:, 1, 2]
        return np.minimum(depths_m, 5 - depths_m).min()

    assert gap_m(1) > gap_m(0) + 0.05
    assert gap_m(0) > 0.13  # Even without the force, no fish gets in or out.


def test_the_school_parts_around_the_vehicle_and_closes_again(school):
    ball = np.array([[-1.5, 0, 2.5, 0, 0, 0, 0]])
    fish = run(school(), 20, ball)[..., :3] - ball[0, :3]
    assert np.linalg.norm(fish, axis=2).min() > 0.42
    abreast = fish[np.abs(fish[..., 0]).argmin(axis=0), np.arange(50)]
    assert np.ptp(abreast[:, 1:], axis=0).max() > 1.1  # They pass on opposite sides.
    assert fish[-1, :, 0].min() > 1
    assert pdist(fish[-1]).max() < 1.3
    heedless = run(school(weights={"vehicle": 0}), 20, ball)[..., :3] - ball[0, :3]
    assert np.linalg.norm(heedless, axis=2).min() < 0.15


@given(st.floats(0.3, 1.5), st.floats(0.3, 4), st.floats(20, 300), st.integers(0, 99))
def test_limits_hold(school, fastest, acceleration, turn_deg_s, seed):
    limits = {"max_speed_m_s": fastest, "acceleration_m_s2": acceleration, "turn_deg_s": turn_deg_s}
    schools = school(size=20, limits=limits, run_seed=seed)
    velocities = run(schools, 3, np.array([[-3.2, 0, 2.5, -1, 0, 0, 0]]))[..., 3:6]
    speeds = np.linalg.norm(velocities, axis=2)
    assert speeds.min() > 0.12 - 1e-9
    assert speeds.max() < fastest + 1e-9
    assert np.linalg.norm(np.diff(velocities, axis=0), axis=2).max() * 40 < 1.1 * acceleration
    headings = velocities / speeds[..., None]
    turned = np.linalg.norm(np.diff(headings, axis=0), axis=2)
    assert turned.max() * 40 < 1.01 * math.radians(turn_deg_s)


def test_behaviour_does_not_depend_on_the_step_rate(school):
    slow, usual, fast = (run(school(step_hz=hz), 12) for hz in (20, 40, 200))
    for other in (slow, usual):
        assert np.abs(other[len(other) // 12, :, :3] - fast[200, :, :3]).max() < 0.02
        assert math.dist(other[-1, :, :3].mean(axis=0), fast[-1, :, :3].mean(axis=0)) < 0.05
        assert pdist(other[-1, :, :3]).mean() == pytest.approx(pdist(fast[-1, :, :3]).mean(), 0.05)
        assert polarisation(other[-1]) > 0.95


@given(st.integers(1, 300), st.floats(0.1, 5), st.sampled_from([0, -1e5]), st.integers(0, 99))
def test_the_grid_senses_what_all_pairs_do(count, spread_m, shift_m, seed):
    rng = np.random.default_rng(seed)
    states = rng.normal(size=(count, 6)) * spread_m + (shift_m, 0, 0, 0, 0, 0)
    school_of, radii_m = rng.integers(0, 2, count), np.array([[0.5, 0.3], [0.2, 0.4]])
    squared = cdist(states[:, :3], states[:, :3], "sqeuclidean")
    np.fill_diagonal(squared, np.inf)
    seen_m, close_m = radii_m[school_of].T[..., None]
    seen = np.maximum(1 - squared / seen_m**2, 0) * (school_of == school_of[:, None])
    push = np.maximum(1 - squared / close_m**2, 0) ** 2 / (squared / close_m**2 + 0.01) / close_m
    offsets = states[None, :, :3] - states[:, None, :3]

    sensed = sense(states, school_of, radii_m)

    company, sums = (
        sensed[:, 9:],
        np.c_[np.einsum("ij,ijk->ik", seen, offsets), seen @ states[:, 3:]],
    )
    np.testing.assert_allclose(company[:, 0], seen.sum(axis=1), atol=2e-3)
    np.testing.assert_allclose(sensed[:, :6] * company, sums, atol=2e-2)
    crowding = -np.einsum("ij,ijk->ik", push, offsets)
    np.testing.assert_allclose(sensed[:, 6:9], crowding, atol=5e-3, rtol=1e-3)


def test_fish_face_where_they_swim_and_bank_into_turns(school):
    schools = school(size=1)
    schools.velocities[0] = (0, -0.4, 0)  # West, with the goal to the north: a turn to the right.
    t_s = np.arange(0, 2, 0.001)
    poses = Swim(run(schools, 2), 0, 40.0)(t_s)[:, 0]
    turns = poses[:, :3, :3]
    np.testing.assert_allclose(turns @ turns.mT, [np.eye(3)] * len(t_s), atol=1e-12)
    assert np.linalg.det(turns).min() > 0
    velocities = np.gradient(poses[:, :3, 3], t_s, axis=0)
    headings = velocities / np.linalg.norm(velocities, axis=1, keepdims=True)
    np.testing.assert_allclose(headings, turns[:, :, 0], atol=2e-3)
    assert np.abs(np.diff(velocities, axis=0)).max() < 2.2 * 0.001
    assert turns[500, 2, 1] > 0.1  # Its right side dips.


def test_twists_are_in_the_world_frame(school):
    schools = school()
    schools.velocities[:] = (0, -0.4, 0.1)
    run(schools, 0.5)
    before = schools.poses()
    schools.step()
    rates, twists = (schools.poses() - before) * 40, schools.twists()
    np.testing.assert_allclose(twists[:, :3], rates[:, :3, 3])
    for axis in range(3):
        turning = np.cross(twists[:, 3:], before[:, :3, axis])
        np.testing.assert_allclose(turning, rates[:, :3, axis], atol=0.08)
    assert np.median(twists[:, 5]) > 0.5
