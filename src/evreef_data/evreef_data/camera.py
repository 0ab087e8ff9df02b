"""A pinhole camera with plumb-bob distortion: x right, y down, z forward, integer pixel centres."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evreef_data.errors import InputError

MAX_SIDE_PX = 8192
NEWTON_STEPS = 30


def plumb_bob(x: Any, y: Any, k1: Any, k2: Any, p1: Any, p2: Any, k3: Any) -> tuple[Any, Any]:
    """Brown's distortion of normalised coordinates, with the coefficients in OpenCV's order.

    Ordinary operators only, so that it runs on arrays and compiles for scalars, lanes and CUDA.
    """
    xx, yy, xy = x * x, y * y, x * y
    r2 = xx + yy
    radial = r2 * (k1 + r2 * (k2 + r2 * k3))
    return (
        x + x * radial + p1 * (xy + xy) + p2 * (r2 + xx + xx),
        y + y * radial + p2 * (xy + xy) + p1 * (r2 + yy + yy),
    )


def require_sensor_size(width: int, height: int, source: object = "sensor size") -> None:
    if not (0 < width <= MAX_SIDE_PX and 0 < height <= MAX_SIDE_PX):
        raise InputError(f"{source}: each side must be 1 to {MAX_SIDE_PX} px, got {width}x{height}")


@dataclass(frozen=True)
class Camera:
    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = (0.0,) * 5  # k1, k2, p1, p2, k3

    def __post_init__(self) -> None:
        require_sensor_size(self.width, self.height)
        for name in ("width", "height"):
            object.__setattr__(self, name, int(getattr(self, name)))
        for name in ("fx", "fy", "cx", "cy"):
            object.__setattr__(self, name, float(getattr(self, name)))
        object.__setattr__(self, "distortion", tuple(map(float, self.distortion)))
        if len(self.distortion) != 5:
            raise InputError(f"camera: distortion is k1, k2, p1, p2, k3, got {self.distortion}")
        numbers = (self.fx, self.fy, self.cx, self.cy, *self.distortion)
        if not (all(map(math.isfinite, numbers)) and self.fx > 0 and self.fy > 0):
            raise InputError(f"camera: needs finite values and positive focal lengths, got {self}")

    @classmethod
    def from_fov(cls, width: int, height: int, fov_deg: float) -> "Camera":
        """Square pixels, a centred principal point and this horizontal field of view."""
        if not 0 < fov_deg < 180:
            raise InputError(f"camera: the field of view must be within 0 to 180°, got {fov_deg}")
        focal = width / 2 / math.tan(math.radians(fov_deg) / 2)
        return cls(width, height, focal, focal, (width - 1) / 2, (height - 1) / 2)

    @property
    def matrix(self) -> NDArray[np.float64]:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    @property
    def is_distorted(self) -> bool:
        return any(self.distortion)

    def distort(self, normalised: ArrayLike) -> NDArray[np.float64]:
        """(..., 2) ideal normalised coordinates to distorted ones."""
        xy = np.asarray(normalised, np.float64)
        return np.stack(plumb_bob(xy[..., 0], xy[..., 1], *self.distortion), axis=-1)

    def undistort(self, distorted: ArrayLike) -> NDArray[np.float64]:
        """The inverse of `distort`, by Newton's method; NaN where the lens has no inverse."""
        target = np.array(distorted, np.float64)
        if not self.is_distorted:
            return target
        x, y = target[..., 0], target[..., 1]
        h = 1e-7
        with np.errstate(all="ignore"):
            for _ in range(NEWTON_STEPS):
                u, v = plumb_bob(x, y, *self.distortion)
                du, dv = u - target[..., 0], v - target[..., 1]
                unsettled = np.abs(du) + np.abs(dv) > 1e-11
                ux, vx = plumb_bob(x + h, y, *self.distortion)
                uy, vy = plumb_bob(x, y + h, *self.distortion)
                a, b, c, d = (ux - u) / h, (uy - u) / h, (vx - v) / h, (vy - v) / h
                det = a * d - b * c
                if not unsettled.any():
                    break
                x, y = x - (d * du - b * dv) / det, y - (a * dv - c * du) / det
        # Past the fold of a strong lens the polynomial has mirrored roots that no light follows.
        found = ~unsettled & (det > 0) & (a > 0)
        return np.where(found[..., None], np.stack((x, y), axis=-1), np.nan)

    def project(self, points: ArrayLike) -> NDArray[np.float64]:
        """(..., 3) points in the camera's frame to (..., 2) pixels; NaN behind the camera."""
        xyz = np.asarray(points, np.float64)
        z = np.where(xyz[..., 2:] > 0, xyz[..., 2:], np.nan)
        return self.distort(xyz[..., :2] / z) * (self.fx, self.fy) + (self.cx, self.cy)

    def unproject(self, pixels: ArrayLike) -> NDArray[np.float64]:
        """(..., 2) pixels to undistorted normalised coordinates."""
        return self.undistort((np.asarray(pixels) - (self.cx, self.cy)) / (self.fx, self.fy))

    def rays(self) -> NDArray[np.float64]:
        """(H, W, 2): x/z and y/z of the ray through each pixel's centre."""
        grid = np.meshgrid(np.arange(self.width), np.arange(self.height))
        return self.unproject(np.stack(grid, axis=-1))
