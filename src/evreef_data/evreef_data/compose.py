"""Following points through consecutive flow frames."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from evreef_data.streams import Flow

SETTLED_PX = 0.02
MAX_MISS_PX = 0.5
BACKTRACK_STEPS = 12

_0, _1, _HALF = np.float32(0), np.float32(1), np.float32(0.5)


def compose(steps: Iterable[tuple[Flow, float, float]]) -> Flow:
    """Chain (frame, start share, end share) steps; only the first may start after 0.

    Points move at a steady speed within a frame. A point is valid while every pixel that it is
    interpolated from is valid and it stays in the image. Covariances add with the share squared.
    """
    total = None
    for frame, start, end in steps:
        first = total is None
        if total is None:
            spread = None if frame.covariance is None else np.zeros_like(frame.covariance)
            total = Flow(np.zeros_like(frame.flow), np.ones_like(frame.valid), spread)
        if first and start == 0:
            np.multiply(frame.flow, np.float32(end), out=total.flow)
            total.valid[:] = frame.valid
            if total.covariance is not None and frame.covariance is not None:
                np.multiply(frame.covariance, np.float32(end * end), out=total.covariance)
        else:
            _advance(*frame, np.float32(start), np.float32(end - start), *total)
    if total is None:
        raise ValueError("there are no flow frames to compose")
    return total


def invert(frame: Flow) -> Flow:
    """The flow that carries the end of a window back to its start."""
    return compose([(frame, 1.0, 0.0)])


def sample(planes: NDArray[Any], x: NDArray[Any], y: NDArray[Any]) -> NDArray[np.float32]:
    """(..., H, W) planes read bilinearly at the points x, y; the border extends outwards."""
    flat = np.ascontiguousarray(planes, np.float32).reshape(-1, *planes.shape[-2:])
    values = _sample(flat, np.array(x, np.float32).ravel(), np.array(y, np.float32).ravel())
    return values.reshape(*planes.shape[:-2], *x.shape)


def inside(x: NDArray[Any], y: NDArray[Any], width: int, height: int) -> NDArray[np.bool_]:
    """Whether points fall on the image, whose edges lie half a pixel beyond the outer centres."""
    return _inside.py_func(x, y, width, height)


@njit(inline="always")
def _cell(x: Any, y: Any, width: Any, height: Any) -> Any:
    """The four pixels around a point, as flat indices, and the point's place between them."""
    x = min(x, np.float32(width - 1)) if x > _0 else _0
    y = min(y, np.float32(height - 1)) if y > _0 else _0
    column, row = np.int32(x), np.int32(y)
    a, b = x - np.float32(column), y - np.float32(row)
    i = np.uint64(row * width + column)
    right, down = np.uint64(a > _0), np.uint64(width if b > _0 else 0)
    return i, i + right, i + down, i + down + right, a, b


@njit(inline="always")
def _blend(plane: Any, cell: Any) -> Any:
    i, j, k, m, a, b = cell
    top = plane[i] + a * (plane[j] - plane[i])
    return top + b * (plane[k] + a * (plane[m] - plane[k]) - top)


@njit(inline="always")
def _inside(x: Any, y: Any, width: Any, height: Any) -> Any:
    return (x >= -_HALF) & (y >= -_HALF) & (x + _HALF <= width) & (y + _HALF <= height)


@njit(cache=True, nogil=True, fastmath={"contract"})
def _advance(
    flow: Any, valid: Any, covariance: Any, start: Any, share: Any, total: Any, ok: Any, spread: Any
) -> None:
    height, width = valid.shape
    us, vs, mask = flow[0].ravel(), flow[1].ravel(), valid.ravel()
    for row in range(height):
        for column in range(width):
            x = np.float32(column) + total[0, row, column]
            y = np.float32(row) + total[1, row, column]
            miss = _0
            if start > 0:
                # Flow belongs to where the point was when the frame began: solve for that place.
                u, v = flow[0, row, column], flow[1, row, column]
                for _ in range(BACKTRACK_STEPS):
                    x, y = np.float32(column) - start * u, np.float32(row) - start * v
                    cell = _cell(x, y, width, height)
                    guess_u, guess_v, u, v = u, v, _blend(us, cell), _blend(vs, cell)
                    miss = start * (abs(u - guess_u) + abs(v - guess_v))
                    if miss < SETTLED_PX:
                        break
            else:
                cell = _cell(x, y, width, height)
                u, v = _blend(us, cell), _blend(vs, cell)
            total[0, row, column] += share * u
            total[1, row, column] += share * v
            seen = mask[cell[0]] & mask[cell[1]] & mask[cell[2]] & mask[cell[3]]
            ok[row, column] &= seen & _inside(x, y, width, height) & (miss < MAX_MISS_PX)
            if covariance is not None:
                for i in range(2):
                    for j in range(2):
                        step = _blend(covariance[i, j].ravel(), cell)
                        spread[i, j, row, column] += share * share * step


@njit(cache=True, nogil=True)
def _sample(planes: Any, xs: Any, ys: Any) -> Any:
    count, height, width = planes.shape
    out = np.empty((count, len(xs)), np.float32)
    for k in range(count):
        plane = planes[k].ravel()
        for i in range(len(xs)):
            out[k, i] = _blend(plane, _cell(xs[i], ys[i], width, height))
    return out
