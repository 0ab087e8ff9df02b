"""The grid that the renderer draws on.

A *cell* is a quarter of a pixel and holds 2x2 samples, so a pixel has 4x4. The canvas is the sensor
plus a margin, and cell i spans [i, i + 1). *Nearness* is 1 / depth, and 0 where nothing is seen.
"""

from typing import NamedTuple

import numpy as np

from evreef_data.camera import Camera
from evreef_sim.compute.lanes import WIDTH
from evreef_sim.compute.maths import Affine
from evreef_sim.compute.ops import Array, Real, Vec, law

MARGIN_PX = 2


class Canvas(NamedTuple):
    """A pinhole camera in units of cells."""

    fx: Real
    fy: Real
    cx: Real
    cy: Real
    near_m: Real
    columns: int  # A multiple of 32.
    rows: int


class Pixels(NamedTuple):
    """The sensor's pixels in reading order, padded to whole runs."""

    x: Array  # The ray through the centre is (x, y, 1).
    y: Array
    cell: Array  # The top left of the pixel's four cells.
    centre: Array  # Its sample in the raster of pixel centres.


def padded(count: int, multiple: int = WIDTH) -> int:
    return -(-count // multiple) * multiple


def affine(matrix: np.ndarray) -> Affine:
    return tuple(matrix[:3].astype(np.float32).ravel())


def reals(*values: float) -> tuple[Real, ...]:
    return tuple(np.array(values, np.float32))


def addresses_of(width: int, height: int) -> np.ndarray:
    """Row << 17 | column << 1 of each pixel, and -1 for the padding."""
    row, column = np.divmod(np.arange(padded(width * height), dtype=np.int32), width)
    return np.where(row < height, row << 17 | column << 1, -1).astype(np.int32)


def canvas_of(camera: Camera, near_m: float) -> tuple[Canvas, Pixels]:
    width = padded(camera.width + 2 * MARGIN_PX)
    left = (width - camera.width) // 2
    cx, cy = 2 * (camera.cx + left) + 1, 2 * (camera.cy + MARGIN_PX) + 1
    fx, fy, cx, cy, near = reals(2 * camera.fx, 2 * camera.fy, cx, cy, near_m)
    canvas = Canvas(fx, fy, cx, cy, near, 2 * width, 2 * (camera.height + 2 * MARGIN_PX))

    count = camera.width * camera.height
    row, column = np.divmod(np.minimum(np.arange(padded(count)), count - 1), camera.width)
    return canvas, Pixels(
        x=((column - camera.cx) / camera.fx).astype(np.float32),
        y=((row - camera.cy) / camera.fy).astype(np.float32),
        cell=(2 * (row + MARGIN_PX) * canvas.columns + 2 * (column + left)).astype(np.int32),
        centre=((row + MARGIN_PX) * width + column + left).astype(np.int32),
    )


@law
def ray_through(canvas: Canvas, x: Real, y: Real) -> Vec:
    return (x - canvas.cx) * (1.0 / canvas.fx), (y - canvas.cy) * (1.0 / canvas.fy), 1.0


@law
def projected(canvas: Canvas, point: Vec) -> tuple[Real, Real]:
    nearness = 1.0 / point[2]
    return canvas.fx * point[0] * nearness + canvas.cx, canvas.fy * point[1] * nearness + canvas.cy
