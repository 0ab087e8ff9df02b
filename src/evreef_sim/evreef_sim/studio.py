"""A scene made ready on a device: all that stays the same while the camera flies."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from evreef_data.camera import Camera
from evreef_data.events import US_PER_S
from evreef_scene.model import Scene
from evreef_sim.cast import Cast, Hull, LampRig, Stretch
from evreef_sim.compute.device import Device, Pool
from evreef_sim.compute.maths import Affine
from evreef_sim.compute.ops import Array
from evreef_sim.conditions import Conditions
from evreef_sim.devices.cpu import Cpu
from evreef_sim.render.canvas import MARGIN_PX, RELIT_MARGIN_PX, affine, canvas_of, magnification
from evreef_sim.render.glow import grid_for
from evreef_sim.render.lens import lens_of
from evreef_sim.render.shadows import cast_shadows, hull_from_world
from evreef_sim.render.snow import scatter_specks
from evreef_sim.render.surfaces import Stage
from evreef_sim.render.visibility import Visibility
from evreef_sim.render.water import daylight
from evreef_sim.render.waves import Sea
from evreef_sim.render.world import Actor, build_world


@dataclass(frozen=True, kw_only=True, eq=False)
class Instant:
    """Positions are measured from the world's own origin."""

    t_us: float
    world_from_camera: np.ndarray
    camera_from_world: np.ndarray
    hull_from_world: Affine
    poses: np.ndarray  # (1 + actors, 16), as `geometry.Pose`.
    lamps: np.ndarray

    @property
    def t_s(self) -> float:
        return self.t_us / US_PER_S


def rigid_inverse(matrices: np.ndarray) -> np.ndarray:
    inverse = matrices.copy()
    inverse[..., :3, :3] = matrices[..., :3, :3].swapaxes(-1, -2)
    inverse[..., :3, 3:] = -inverse[..., :3, :3] @ matrices[..., :3, 3:]
    return inverse


class Studio:
    def __init__(
        self,
        scene: Scene,
        camera: Camera,
        conditions: Conditions,
        *,
        focus: np.ndarray,
        hull: Hull | None = None,
        fish: Sequence[Actor] = (),
        near_m: float = 0.02,
        device: Device | None = None,
    ) -> None:
        """`focus` is a (2, 3) box around the flight."""
        self.camera, self.conditions, self.device = camera, conditions, device or Cpu()
        self.pool = Pool(self.device)
        relit_margin_px = round(RELIT_MARGIN_PX * magnification(camera))
        self.margin_px = relit_margin_px if conditions.caustics else MARGIN_PX
        self.canvas, pixels, offsets = canvas_of(camera, near_m, self.margin_px)
        self.pixels, self.offsets = self._placed(pixels), self.device.upload(offsets)
        self.lens = lens_of(camera, self.canvas)

        still = [body for body in scene.bodies if body.motion is None]
        animated = [body for body in scene.bodies if body.motion is not None]
        self._camera_from_ball = hull.camera_from_ball() if hull else None
        self.cast = Cast(animated, fish, hull if hull and self._sees(hull) else None)
        self.instances = [(body.name, str(body.kind)) for body in still]
        self.instances += [(actor.name, actor.kind) for actor in self.cast.actors]
        """The name and kind of labels 1, 2 ..."""

        world = build_world(still, self.cast.actors, focus)
        self.origin, self.still, self.moving = world.origin, world.still, world.moving
        self.bends, self.radii = world.bends, world.radii
        self.geometry = self._placed(world.geometry)
        self.label_of_run = self.device.upload(world.label_of_run)

        def rng(purpose: bytes) -> np.random.Generator:
            return np.random.default_rng([conditions.seed, *purpose])

        caustics = conditions.caustics
        self.sea = Sea(caustics, rng(b"sea")) if caustics else None
        self.specks: Array = None
        if conditions.snow:
            self.specks = self.device.upload(scatter_specks(conditions.snow, rng(b"snow")))
            self.instances.append(("marine snow", "snow"))
        self.snow_label = len(self.instances)
        self.lamps = LampRig(conditions, still, animated, self.origin)

        light = daylight(scene.sun, conditions)
        self._to_sun = np.array(light.to_sun, np.float64)
        self.stage = Stage(
            # A device's own arrays are aligned, so that each row lies in one cache line.
            attributes=self.device.upload(
                world.attributes, self.device.zeros(world.attributes.size)
            ),
            pose_of_run=self.geometry.pose_of_run,
            first_moving=world.moving.start,
            atlas=self._placed(world.atlas),
            shadows=self._placed(cast_shadows(Cpu(), world, self._to_sun, focus)),
            light=light,
            caustics=np.float32(caustics.strength if caustics else 0),
            grid=grid_for(self.canvas),
        )

    def legend(self) -> list[dict[str, Any]]:
        """What each instance label stands for, as props.json lists it."""
        return [
            {"id": label, "name": name, "kind": kind}
            for label, (name, kind) in enumerate(self.instances, 1)
        ]

    def _placed(self, tables: Any) -> Any:
        """A named tuple with its arrays moved to the device."""
        upload = self.device.upload
        return type(tables)(*(upload(x) if isinstance(x, np.ndarray) else x for x in tables))

    def _sees(self, hull: Hull) -> bool:
        """The hull moves with the camera, so one look settles whether it is ever drawn."""
        world = build_world([], [Actor(name="", kind="", parts=hull.parts)], np.zeros((2, 3)))
        poses = np.zeros((2, 16), np.float32)
        poses[1, :12] = np.linalg.inv(hull.body_from_camera)[:3].ravel()
        visibility = Visibility(Cpu(), world.geometry, self.canvas)
        visibility.draw(world.moving, poses.ravel(), affine(np.eye(4)))
        return bool(visibility.samples.triangles.any())

    def poses(self, stretch: Stretch, t_us: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As `Cast.poses`, from the world's own origin."""
        cameras, bodies = self.cast.poses(stretch, t_us / US_PER_S)
        cameras[..., :3, 3] -= self.origin
        bodies[..., :3, 3] -= self.origin
        return cameras, bodies

    def instants(self, stretch: Stretch, t_us: Sequence[float] | np.ndarray) -> list[Instant]:
        times = np.asarray(t_us, np.float64)
        cameras, bodies = self.poses(stretch, times)
        poses = np.zeros((len(times), 1 + bodies.shape[1], 16), np.float32)
        poses[:, 0, [0, 5, 10]] = 1
        if bodies.size:
            poses[:, 1:, :12] = bodies[:, :, :3].reshape(len(times), -1, 12)
            poses[:, 1:, 12] = self.cast.phases(times / US_PER_S)
            poses[:, 1:, 13:] = self.bends
        ball = self._camera_from_ball
        return [
            Instant(
                t_us=t,
                world_from_camera=camera,
                camera_from_world=inverse,
                hull_from_world=hull_from_world(
                    None if ball is None else camera @ ball, self._to_sun
                ),
                poses=pose,
                lamps=lamps,
            )
            for t, camera, inverse, pose, lamps in zip(
                times,
                cameras,
                rigid_inverse(cameras),
                poses,
                self.lamps.rows(cameras, bodies),
                strict=True,
            )
        ]
