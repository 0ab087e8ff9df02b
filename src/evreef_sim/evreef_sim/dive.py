"""A flight that is steered as it goes, one frame interval at a time."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from evreef_data.camera import Camera
from evreef_data.events import US_PER_S
from evreef_data.poses import Trajectory
from evreef_scene.clearance import build_obstacles
from evreef_scene.hydrodynamics import Hydrodynamics, VehicleState
from evreef_scene.model import Ocean, Robot, Scene, Sun
from evreef_sim.cast import Hull
from evreef_sim.conditions import Conditions
from evreef_sim.devices import open_device
from evreef_sim.imu import ImuConfig
from evreef_sim.quality import QualityName
from evreef_sim.render.world import Actor
from evreef_sim.sensor.config import PixelConfig
from evreef_sim.simulator import Simulator
from evreef_sim.studio import Studio
from evreef_sim.vehicle import Vehicle

ODOMETRY_HZ = 100.0
PREVIEW_PX_PER_S = 200.0  # The speed at which the flow's colours saturate.
MAX_DEBT_S = 0.1  # A slow frame is made up for, but the simulation never races for longer.


@dataclass(frozen=True, kw_only=True, eq=False)
class DiveConfig:
    """What a .scn file has no tag for, with nothing left to decide."""

    camera: Camera
    body_from_camera: np.ndarray
    near_m: float
    pixels: PixelConfig
    imu: ImuConfig
    conditions: Conditions
    sun: Sun
    ocean: Ocean | None
    focus: np.ndarray  # (2, 3): a box around the flight.
    hydrodynamics: Hydrodynamics | None
    physics_hz: float
    frame_hz: float
    quality: QualityName
    event_hz: float | None
    device: Literal["cpu", "cuda"]
    seed: int
    duration_s: float | None  # None flies on until stopped.
    outputs: tuple[str, ...]
    fish_beats_hz: dict[str, float]  # By the names of the scene's bodies that are fish.
    settings: dict[str, Any]  # That all this came from, for props.json.


class Leg(NamedTuple):
    start_us: int
    end_us: int
    camera: Trajectory  # Covers the interval.
    states: list[tuple[int, VehicleState]]  # At the odometry's rate, with their times.


class Dive:
    """The vehicle and the simulator that films from it. `scene` must not hold the fish."""

    def __init__(
        self,
        scene: Scene,
        robot: Robot,
        config: DiveConfig,
        fish: Sequence[Actor] = (),
    ) -> None:
        self.config, self.frames = config, 0
        self.vehicle = Vehicle(
            robot,
            config.ocean,
            build_obstacles(body for body in scene.bodies if body.parts and body.motion is None),
            hydrodynamics=config.hydrodynamics,
            physics_hz=config.physics_hz,
            body_from_tracked=config.body_from_camera,
        )
        self.studio = Studio(
            scene,
            config.camera,
            config.conditions,
            focus=config.focus,
            fish=fish,
            hull=Hull(parts=robot.parts, body_from_camera=config.body_from_camera),
            near_m=config.near_m,
            device=open_device(config.device),
        )
        self.simulator = Simulator(
            self.studio,
            config.pixels,
            quality=config.quality,
            event_hz=config.event_hz,
            colour=True,
            seed=config.seed,
            live=True,
        )
        self._rows = np.r_[0.0, self.vehicle.tracked_pose][None]

    @property
    def t_us(self) -> int:
        return round(self.frames * US_PER_S / self.config.frame_hz)

    @property
    def is_over(self) -> bool:
        duration_s = self.config.duration_s
        return duration_s is not None and self.t_us >= round(duration_s * US_PER_S)

    def advance(self) -> Leg:
        """Fly to the next frame under the vehicle's last command."""
        vehicle, start_us = self.vehicle, self.t_us
        self.frames += 1
        steps = max(int(vehicle.physics_hz / ODOMETRY_HZ), 1)
        rows, states = [self._rows], []
        while round(vehicle.t_s * US_PER_S) < self.t_us:
            t_s = (vehicle.steps + 1 + np.arange(steps)) / vehicle.physics_hz
            rows.append(np.column_stack([t_s, vehicle.step(steps)]))
            states.append((round(vehicle.t_s * US_PER_S), vehicle.state))
        flown = np.concatenate(rows)
        self._rows = flown[flown[:, 0].searchsorted((self.t_us + 0.5) / US_PER_S) - 1 :]
        path = Trajectory(flown[:, 0], flown[:, 1:4], flown[:, 4:])
        return Leg(start_us, self.t_us, path, states)


class Metronome:
    """Holds a loop to a rate. When the loop cannot keep up, it simply runs slower."""

    def __init__(self, hz: float) -> None:
        self._period_s = 1 / hz
        self._due_s = time.monotonic()

    def wait(self) -> None:
        now_s = time.monotonic()
        if self._due_s > now_s:
            time.sleep(self._due_s - now_s)
        self._due_s = max(self._due_s, now_s - MAX_DEBT_S) + self._period_s


def gliding(
    start_us: int, starts: np.ndarray, ends_us: np.ndarray, ends: np.ndarray
) -> Callable[[np.ndarray], np.ndarray]:
    """Bodies that go straight from (n, 4, 4) `starts` to rows of position and quaternion."""
    from scipy.spatial.transform import Rotation

    first = Rotation.from_matrix(starts[:, :3, :3]).as_quat()
    last = ends[:, 3:] * np.where((first * ends[:, 3:]).sum(axis=1) < 0, -1, 1)[:, None]

    def matrices(t_s: np.ndarray) -> np.ndarray:
        shares = ((t_s[:, None] * US_PER_S - start_us) / (ends_us - start_us))[..., None]
        poses = np.zeros((len(t_s), *starts.shape))
        turns = Rotation.from_quat((first + shares * (last - first)).reshape(-1, 4))
        poses[..., :3, :3] = turns.as_matrix().reshape(len(t_s), -1, 3, 3)
        poses[..., :3, 3] = starts[:, :3, 3] + shares * (ends[:, :3] - starts[:, :3, 3])
        poses[..., 3, 3] = 1
        return poses

    return matrices
