"""Runs laws on sixteen lanes at a time, without the GIL."""

import threading
from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np

from evreef_sim.compute.caching import named_by_source
from evreef_sim.compute.lanes import WIDTH, run_from
from evreef_sim.compute.ops import CPU_OPTIONS, Array, Real, law, put, take, to_int, where
from evreef_sim.render.coverage import (
    Raster,
    Record,
    block_start,
    blocks_of,
    covered,
    lane_position,
)

_ALIGNMENT = 64  # Bytes: a vector that straddles two cache lines costs double.
BAND_ROWS = 4
_making = threading.Lock()


@law
def _draw_blocks(raster: Raster, record: Record, triangle: int, blocks: tuple, stamp: int) -> None:
    left, top, right, bottom = blocks
    lane_x, lane_y = lane_position(raster, to_int(run_from(0)))
    row, column = top, left
    # One loop rather than two: most triangles are tiny, and each loop's end is a missed branch.
    for _ in range(max(bottom - top, 0) * max(right - left, 0)):
        start, x, y = block_start(raster, row, column)
        at = run_from(start)
        inside, nearness = covered(raster, record, at, x + lane_x, y + lane_y)
        nearest = take(raster.nearness, at)
        wins = inside & (nearness >= nearest)
        put(raster.nearness, at, where(wins, nearness, nearest))
        put(raster.triangles, at, where(wins, triangle, take(raster.triangles, at)))
        put(raster.stamps, np.uint64(start >> 6), stamp)
        goes_on = (column + 1 - right) >> 63  # All ones until the row ends.
        row, column = row + 1 + goes_on, left + (column + 1 - left & goes_on)


@law
def _within_edge(span: tuple, a: Real, b: Real, c: Real, top: Real, bottom: Real) -> tuple:
    """Narrow a span of x to where a x + b y + c may be positive between two values of y."""
    crossing = -(max(b * top, b * bottom) + c) / a
    return (max(span[0], crossing) if a > 0 else span[0]), (
        min(span[1], crossing) if a < 0 else span[1]
    )


@law
def _draw(records: Array, triangle: int, raster: Raster, stamp: int) -> None:
    """A wide triangle goes in bands, each only as wide as it is there."""
    r, left, top, right, bottom = blocks_of(raster, records, triangle)
    is_wide = right - left > 3 and not raster.of_centres
    height = BAND_ROWS if is_wide else 1 << 20
    for row in range(top, bottom, height):
        end, start, stop = min(row + height, bottom), left, right
        if is_wide:
            ys, span = (row - r[1], end - r[1]), (0.0, 1e6)
            span = _within_edge(span, r[7], r[8], r[9] - r[14], ys[0], ys[1])
            span = _within_edge(span, r[10], r[11], r[12] - r[15], ys[0], ys[1])
            a, b, c = r[4] - r[7] - r[10], r[5] - r[8] - r[11], r[6] - r[9] - r[12] - r[13]
            span = _within_edge(span, a, b, c, ys[0], ys[1])
            start = max(int(min(span[0], 1e6) + r[0]) >> 2, left)
            stop = min((int(max(span[1], -1.0) + r[0]) >> 2) + 1, right)
        _draw_blocks(raster, r, triangle, (start, row, stop, end), stamp)


@law
def draw_listed(listed: Array, counters: Array, records: Array, rasters: tuple, stamp: int) -> None:
    for raster in rasters:
        for item in range(counters[0]):
            _draw(records, listed[item], raster, stamp)


def _compiled(kernel: Callable[..., None], body: Callable[..., None]) -> Callable[..., None]:
    return numba.njit(nogil=True, cache=True, **CPU_OPTIONS)(named_by_source(kernel, body))


@cache
def _for_each(body: Callable[..., None]) -> Callable[..., None]:
    def kernel(count: int, arguments: tuple) -> None:
        for start in range(0, count, WIDTH):
            body(run_from(start), *arguments)

    return _compiled(kernel, body)


@cache
def _rasteriser() -> Callable[..., None]:
    def kernel(arguments: tuple) -> None:
        draw_listed(*arguments)

    return _compiled(kernel, draw_listed)


class Cpu:
    name = "cpu"
    renders_in_threads = True

    def zeros(self, size: int, dtype: type = np.float32) -> Array:
        padded: np.ndarray = np.zeros(size + _ALIGNMENT, dtype)
        skip = -padded.ctypes.data % _ALIGNMENT // padded.itemsize
        return padded[skip : skip + size]

    def upload(self, values: np.ndarray, out: Array | None = None) -> Array:
        if out is None:
            return np.ascontiguousarray(values).reshape(-1)
        out[:] = values.reshape(-1)
        return out

    def download(self, array: Array, size: int | None = None) -> np.ndarray:
        return array[:size]

    def each(self, law: Callable[..., None], count: int, *arguments: Any) -> None:
        with _making:
            kernel = _for_each(law)
        kernel(count, arguments)

    def rasterise(self, *arguments: Any) -> None:
        with _making:
            kernel = _rasteriser()
        kernel(arguments)
