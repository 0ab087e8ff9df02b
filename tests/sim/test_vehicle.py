import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from evreef.flight import bluerov2
from evreef_data.errors import InputError
from evreef_scene import shapes
from evreef_scene.clearance import build_obstacles
from evreef_scene.hydrodynamics import Hydrodynamics, VehicleState, extent
from evreef_scene.model import Body, Current, Look, MassProperties, Ocean, Part
from evreef_scene.thrusters import Thruster
from evreef_scene.transforms import pose
from evreef_sim.vehicle import Vehicle

SEA = Ocean(density=1025.0)
NONE = (0.0,) * 6


@pytest.fixture(scope="module")
def rov():
    return replace(bluerov2(), world_from_body=pose((0, 0, 3)))


def ideal(rov, *mounts, lag_s=0.0, watchdog_s=math.inf, mass_kg=10.0, z=50):
    """Balanced, displacing 10 kg of fresh water, with thrusters commanded in newtons."""
    line = np.array([-100.0, 100.0])
    curve = {"setpoints": line, "thrusts_n": line, "lag_s": lag_s, "watchdog_s": watchdog_s}
    mass = MassProperties(
        mass_kg=mass_kg,
        centre_of_gravity=np.zeros(3),
        inertia=np.diag([0.2, 0.3, 0.4]),
        volume_m3=0.01,
        centre_of_buoyancy=np.zeros(3),
    )
    thrusters = tuple(
        Thruster(name="", body_from_thruster=at, **curve) for at in mounts or [pose()]
    )
    return replace(rov, mass=mass, thrusters=thrusters, world_from_body=pose((0, 0, z)))


@pytest.mark.parametrize(
    ("axis", "mounts"),
    [
        (0, [pose()]),
        (1, [pose(rpy=(0, 0, math.pi / 2))]),
        (2, [pose(rpy=(0, -math.pi / 2, 0))]),
        (5, [pose((0, -0.5, 0)), pose((0, 0.5, 0), (0, 0, math.pi))]),
    ],
)
def test_terminal_speed(rov, axis, mounts):
    figures = Hydrodynamics()
    vehicle = Vehicle(ideal(rov, *mounts), Ocean(), hydrodynamics=figures)
    vehicle.command([5.0] * len(mounts))
    vehicle.step(3000)
    linear, quadratic = figures.linear_damping[axis], figures.quadratic_damping[axis]
    speed = (math.sqrt(linear**2 + 4 * quadratic * 5) - linear) / (2 * quadratic)
    np.testing.assert_allclose(vehicle.state.twist, speed * np.eye(6)[axis], atol=1e-5)


def test_added_mass_lag_limit_and_watchdog(rov):
    figures = Hydrodynamics(linear_damping=NONE, quadratic_damping=NONE)
    vehicle = Vehicle(ideal(rov, lag_s=0.2, watchdog_s=1.0), Ocean(), hydrodynamics=figures)
    vehicle.command([500.0])
    vehicle.step(150)
    impulse = 100 * (0.5 - 0.2 * (1 - math.exp(-2.5)))
    assert vehicle.state.twist[0] == pytest.approx(impulse / 16.36, rel=0.01)
    vehicle.step(1500)
    assert vehicle.state.twist[0] == pytest.approx(100 / 16.36, rel=0.01)


def test_momentum_of_body_and_water_is_kept_while_tumbling(rov):
    figures = Hydrodynamics(linear_damping=NONE, quadratic_damping=NONE)
    vehicle = Vehicle(ideal(rov), Ocean(), hydrodynamics=figures, physics_hz=10_000)
    vehicle.reset(VehicleState(vehicle.state.pose, np.array([0.3, 0.1, 0.1, 0.5, -0.4, 0.6])))

    def invariants():
        (at, twist), hull = vehicle.state, vehicle.hull
        turn = Rotation.from_quat(at[3:])
        linear = turn.apply(hull.mass_kg * twist[:3])
        return np.r_[
            linear, turn.apply(hull.inertia @ twist[3:]) + np.cross(at[:3] - (0, 0, 50), linear)
        ]

    before = invariants()
    vehicle.step(20_000)
    np.testing.assert_allclose(invariants(), before, atol=0.01)


@pytest.mark.parametrize("rpy", [(0, 0, 1), (0.5, -0.3, 1)])
def test_an_idle_vehicle_neither_spins_nor_leaves_the_water(rov, rpy):
    vehicle = Vehicle(replace(rov, world_from_body=pose((0, 0, 1), rpy)), SEA)
    poses = vehicle.step(300 * 120)
    assert poses[:, 2].min() > 0.05 and poses[-1, 2] < 0.2  # It floats up, and stays awash.
    roll, pitch, yaw = Rotation.from_quat(poses[[-3000, -1], 3:]).as_euler("xyz").T
    assert np.abs([roll, pitch]).max() < 0.02 and abs(yaw[1] - yaw[0]) / 10 < 0.005


def test_thrusters_cannot_fly_it_out_of_the_water(rov):
    vehicle, highest = Vehicle(rov, SEA), math.inf
    for _ in range(40):
        vehicle.command([0, 0, 0, 0, -1, -1, -1, -1])
        highest = min(highest, vehicle.step(150)[:, 2].min())
    assert -extent(rov.parts)[1, 2] < highest < 0.1


@pytest.mark.parametrize(
    ("current", "drift"),
    [
        (Current(velocity=(0, 0.2, 0)), 0.2),
        (Current(velocity=(0, 0.2, 0), centre=(0, -995, 50), radius_m=100.0), 0.2 * 1000 / 1500),
        (Current(velocity=(0, 0.2, 0), centre=(0, 1, 50), radius_m=100.0), 0.0),
    ],
)
def test_it_drifts_with_the_current(rov, current, drift):
    vehicle = Vehicle(ideal(rov), Ocean(currents=(current,)))
    poses = vehicle.step(300 * 30)
    np.testing.assert_allclose((poses[-1] - poses[-301])[:3], [0, drift, 0], atol=1e-3)


@pytest.mark.parametrize("physics_hz", [100, 300])
def test_a_heavy_vehicle_comes_to_rest_on_the_seabed(rov, physics_hz):
    part = Part(mesh=shapes.plane(), look=Look(name=""), body_from_mesh=np.eye(4))
    floor = Body(name="", kind="static", parts=(part,), world_from_body=pose((0, 0, 5)))
    robot = replace(
        ideal(rov, mass_kg=14.0, z=4), parts=(replace(part, mesh=shapes.box((0.5, 0.4, 0.2))),)
    )
    vehicle = Vehicle(robot, Ocean(), build_obstacles([floor]), physics_hz=physics_hz)
    vehicle.command([5.0])  # Less than friction holds.
    poses = vehicle.step(physics_hz * 20)
    resting_z = 4.9
    assert poses[:, 2].max() < resting_z + 0.03
    assert poses[-1, 2] == pytest.approx(resting_z, abs=0.01)
    assert np.abs(vehicle.state.twist).max() < 0.03


@pytest.mark.parametrize("setpoints", [[0.0] * 6, [math.nan] * 8])
def test_bad_setpoints_are_refused(rov, setpoints):
    with pytest.raises(InputError, match="needs 8 finite setpoints"):
        Vehicle(rov, SEA).command(setpoints)
