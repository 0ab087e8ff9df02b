"""What the autopilot knows of a scene before it flies: the room, the view and where to start."""

import logging
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evreef_data.camera import Camera
from evreef_scene.clearance import Obstacles, distances, ranges
from evreef_scene.hydrodynamics import extent
from evreef_scene.model import Body, Robot, Scene
from evreef_scene.transforms import transform_points
from evreef_teleop.path import level_poses

MARGIN_M = 0.25  # Between the hull's bounding sphere and the route's straight legs.
ROAM_M = 6.0  # Around the middle of a scene that has nothing standing on its ground.

_DOWN = np.array([0.0, 0.0, 1.0])
_SIGHT_M = 8.0  # Further than this, water hides most detail.
_CANDIDATES = 96


class View(NamedTuple):
    filled: np.ndarray  # For each pose, the share of the image that shows something near.
    sights: np.ndarray  # The share that shows something other than the ground.


class Survey:
    """`bodies` are those from which `obstacles` was built. Rows are x, y, z and yaw."""

    def __init__(
        self,
        scene: Scene,
        bodies: Sequence[Body],
        obstacles: Obstacles,
        robot: Robot,
        camera: Camera,
        body_from_camera: np.ndarray,
        level_from_body: np.ndarray,
    ) -> None:
        self.obstacles, self.camera, self.level_from_body = obstacles, camera, level_from_body
        self.level_from_camera = level_from_body @ body_from_camera
        hull = transform_points(level_from_body, extent(robot.parts))
        self.radius_m = float(np.linalg.norm(np.abs(hull).max(axis=0)))
        self.top_z = 0.2 - hull[:, 2].min() if scene.ocean else -math.inf
        self._source = scene.source
        self._static = np.array([body.kind == "static" for body in bodies], bool)
        boxes = _world_boxes(bodies)
        spans = np.ptp(boxes, axis=1)[:, :2].min(axis=1)
        self._ground = self._static & (spans >= 0.5 * spans[self._static].max(initial=0))
        wet = boxes[:, 1, 2] > self.top_z
        self.sights = boxes[wet & ~self._ground].mean(axis=1)[:, :2]
        ground = boxes[self._ground]
        self.home = ground[0].mean(axis=0)[:2] if len(ground) else np.zeros(2)
        self.roam_m = min(ROAM_M, spans[self._ground].max() / 4) if len(ground) else ROAM_M

    def rays(self, columns: int, rows: int) -> np.ndarray:
        """(n, 3) through the middles of a grid of cells over the image, with z = 1."""
        camera = self.camera
        u, v = np.meshgrid((np.arange(columns) + 0.5) / columns, (np.arange(rows) + 0.5) / rows)
        x = (u.ravel() * camera.width - 0.5 - camera.cx) / camera.fx
        y = (v.ravel() * camera.height - 0.5 - camera.cy) / camera.fy
        return np.column_stack([x, y, np.ones_like(x)])

    def look(self, rows: np.ndarray, rays: np.ndarray, limit_m: float) -> tuple[np.ndarray, ...]:
        """The depth and the triangle (-1 for none) along each ray from each row."""
        poses = level_poses(rows) @ self.level_from_camera
        directions = rays @ poses[:, :3, :3].transpose(0, 2, 1)
        return ranges(self.obstacles, poses[:, None, :3, 3], directions, limit_m)

    def view(self, rows: np.ndarray, rays: np.ndarray, *, static_only: bool = False) -> View:
        _, triangles = self.look(rows, rays, _SIGHT_M)
        seen = triangles >= 0
        owners = self.obstacles.owners[triangles[seen]]
        sights = seen.copy()
        sights[seen] = ~self._ground[owners]
        if static_only and self._static.any():
            seen[seen] = self._static[owners]
        return View(seen.mean(axis=1), sights.mean(axis=1))

    def floor_z(self, points: np.ndarray) -> np.ndarray:
        """Of the first surface under each of (..., 3) points; infinite where there is none."""
        return points[..., 2] + ranges(self.obstacles, points, _DOWN)[0]

    def choose_start(self, altitude_m: float, rng: np.random.Generator) -> np.ndarray:
        """A row in free water, with as much of the scene in view as can be found."""
        if not len(self.obstacles.corners):
            return np.array([0.0, 0.0, max(self.top_z, 0.0) + 2.0, rng.uniform(-np.pi, np.pi)])
        rows = np.vstack([self._over_ground(altitude_m, rng), self._off_faces(altitude_m, rng)])
        rows[:, 2] = np.maximum(rows[:, 2], self.top_z)
        preference = np.repeat([1.0, 0.0], _CANDIDATES) + 0.3 * rng.random(len(rows))
        usable = np.isfinite(rows[:, 2])
        rows, preference = rows[usable], preference[usable]
        need_m = self.radius_m + MARGIN_M
        room_m = distances(self.obstacles, rows[:, :3], need_m)
        view = self.view(rows, self.rays(8, 6), static_only=True)
        ahead = np.column_stack([np.cos(rows[:, 3]), np.sin(rows[:, 3]), np.zeros(len(rows))])
        run_m = distances(self.obstacles, rows[:, :3] + ahead * need_m, need_m)
        # Standing on top of a sight would start the flight with a dive.
        around = rows[:, None, :3] + 1.5 * need_m * np.vstack([np.eye(3)[:2], -np.eye(3)[:2]])
        drop_m = np.minimum(self.floor_z(around).mean(axis=1) - rows[:, 2] - altitude_m, 1.0)
        score = 30 * np.minimum(view.filled, 0.35) + 2 * np.minimum(view.filled, 0.8) + preference
        score += 3 * np.minimum(view.sights, 0.3) + 2 * (run_m >= need_m) - np.abs(drop_m)
        free = np.where(room_m > self.radius_m, room_m / need_m, 0.0)
        score += 100 * (free > 0) + 10 * free + 2 * (free == 1) - 200 * self._inside(rows[:, :3])
        best = int(np.argmax(score))
        if room_m[best] <= self.radius_m:
            logging.warning("%s: found no free water to start in", self._source)
        elif view.filled[best] < 0.2 and self._static.any():
            logging.warning("%s: found no start with much of the scene in view", self._source)
        return rows[best]

    def _over_ground(self, altitude_m: float, rng: np.random.Generator) -> np.ndarray:
        """Rows at the altitude, heading for a sight or for the middle."""
        yaw = rng.uniform(-np.pi, np.pi, _CANDIDATES)
        targets = rng.choice(self.sights, _CANDIDATES) if len(self.sights) else self.home
        back_m = rng.uniform(0, 3.5 if len(self.sights) else self.roam_m, (_CANDIDATES, 1))
        xy = targets - back_m * np.column_stack([np.cos(yaw), np.sin(yaw)])
        top_z = max(self.top_z, self.obstacles.boxes[0, 2] - 1)
        floor_z = self.floor_z(np.column_stack([xy, np.full(_CANDIDATES, top_z)]))
        return np.column_stack([xy, floor_z - altitude_m - self.level_from_camera[2, 3], yaw])

    def _off_faces(self, altitude_m: float, rng: np.random.Generator) -> np.ndarray:
        """Rows that look at a triangle, for walls, piles and whatever lies under a roof."""
        picks = rng.integers(len(self.obstacles.corners), size=8 * _CANDIDATES)
        points = np.einsum(
            "nc,ncx->nx", rng.dirichlet(np.ones(3), len(picks)), self.obstacles.corners[picks]
        )
        wanted = self._static[self.obstacles.owners[picks]] + 2 * (points[:, 2] > self.top_z)
        points = points[np.argsort(-wanted, kind="stable")[:_CANDIDATES]]
        rows = np.column_stack([np.zeros_like(points), rng.uniform(-np.pi, np.pi, _CANDIDATES)])
        poses = level_poses(rows) @ self.level_from_camera
        range_m = rng.uniform(0.3, 1.5, (_CANDIDATES, 1)) * max(altitude_m, 2 * self.radius_m)
        rows[:, :3] = points - poses[:, :3, 3] - range_m * poses[:, :3, 2]
        return rows

    def _inside(self, points: np.ndarray) -> np.ndarray:
        """Whether most of the surfaces around each point show it their backs."""
        axes = np.vstack([np.eye(3), -np.eye(3)])
        either, _ = ranges(self.obstacles, points[:, None], axes, see_backs=True)
        fronts, _ = ranges(self.obstacles, points[:, None], axes)
        return 2 * (either < fronts - 1e-6).sum(axis=1) > np.isfinite(either).sum(axis=1)


def _world_boxes(bodies: Sequence[Body]) -> np.ndarray:
    """(n, 2, 3) around each body, from the corners of its meshes' own boxes."""
    pick = np.indices((2, 2, 2)).reshape(3, -1).T
    meshes = {part.mesh for body in bodies for part in body.parts}
    ends = {m: np.array([(axis.min(), axis.max()) for axis in m.vertices.T]) for m in meshes}
    boxes = np.empty((len(bodies), 2, 3))
    for box, body in zip(boxes, bodies, strict=True):
        corners = np.vstack(
            [
                transform_points(
                    body.world_from_body @ p.body_from_mesh, ends[p.mesh][(0, 1, 2), pick]
                )
                for p in body.parts
            ]
        )
        box[:] = corners.min(axis=0), corners.max(axis=0)
    return boxes
