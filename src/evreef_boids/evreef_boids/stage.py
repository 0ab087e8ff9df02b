"""Where a school should be, so that it keeps crossing a camera's view."""

import math
from dataclasses import dataclass

import numpy as np

from evreef_boids.water import WaterMap
from evreef_data.poses import Trajectory

LENGTHS_ACROSS_VIEW = 12.0  # A fish is best seen at this fraction of the image's width: 29 of 346.
MAX_VIEWING_M = 5.0

_SHARES = np.linspace(0, 1, 24)[:, None]


@dataclass(frozen=True, kw_only=True, eq=False)
class Stage:
    """A camera's planned poses; the last one holds. Without a plan, give its first pose alone."""

    camera: Trajectory
    half_width: float = 0.7  # Of the view at 1 m: the tangent of half the field of view.
    sweep_m: float | None = None  # To either side of the view; by default just out of sight.

    def viewing_m(self, length_m: float, vehicle_m: float) -> float:
        """The best distance for fish of this length, which keep `vehicle_m` from the lens."""
        best_m = min(length_m * LENGTHS_ACROSS_VIEW / (2 * self.half_width), MAX_VIEWING_M)
        return max(best_m, vehicle_m + 2 * length_m)

    def spot(self, water: WaterMap, t_s: float, viewing_m: float, room_m: float) -> np.ndarray:
        """The camera's pose, moved along its axis by `viewing_m` or to `room_m` short of rock."""
        pose = self.camera.matrices([t_s])[0]
        ray = pose[:3, 3] + _SHARES * viewing_m * pose[:3, 2]
        gaps_m = water.clearances(ray)
        # It stays in front of the first surface that it meets after leaving the lens in water.
        hidden = np.logical_or.accumulate((gaps_m <= 0) & np.logical_or.accumulate(gaps_m > 0))
        merit = _SHARES[:, 0] * viewing_m + 1.5 * np.minimum(gaps_m, room_m) - 100 * hidden
        pose[:3, 3] = ray[merit.argmax()]
        return pose


def figure_of_eight(pose: np.ndarray, reach_m: float, phase: float) -> np.ndarray:
    """A point on a level figure that crosses itself at the pose, and is long across its view."""
    heading = math.atan2(pose[1, 0], pose[0, 0])
    across, along = reach_m * math.sin(phase), 0.22 * reach_m * math.sin(2 * phase)
    cos, sin = math.cos(heading), math.sin(heading)
    return pose[:3, 3] + (across * cos - along * sin, across * sin + along * cos, 0.0)
