"""Overlays: the moving bodies alone, as the event pixels see them at one step."""

from evreef_sim.compute.ops import (
    Array,
    Index,
    any_of,
    law,
    maximum,
    put,
    take,
    take4,
    where,
)
from evreef_sim.render.canvas import Canvas, Pixels, window_of
from evreef_sim.render.coverage import Raster
from evreef_sim.render.shading import Cells

OVERLAY_PLANES = 3  # The share covered, luminance times that share, nearness.


@law
def make_overlay(
    at: Index,
    pixels: Pixels,
    canvas: Canvas,
    samples: Raster,
    stamp: int,
    cells: Cells,
    overlays: Array,
    slot: int,
) -> None:
    """The other planes are left stale where the first is 0."""
    corner, across, down = window_of(pixels, canvas, at)
    size, last = len(pixels.x), pixels.window - 1
    target = at + OVERLAY_PLANES * slot * size
    drawn = take(samples.stamps, corner >> 4) == stamp
    drawn = drawn | (take(samples.stamps, (corner + last * (canvas.columns + 1)) >> 4) == stamp)
    cover = luminance = nearest = across[0] * 0.0
    if any_of(drawn):
        for row in range(pixels.window):
            for column in range(pixels.window):
                cell, weight = corner + (row * canvas.columns + column), across[column] * down[row]
                a, b, c, d = take4(samples.nearness, 4 * cell)
                share = where(a > 0.0, 0.25, 0.0) + where(b > 0.0, 0.25, 0.0)
                share = share + where(c > 0.0, 0.25, 0.0) + where(d > 0.0, 0.25, 0.0)
                cover = cover + weight * share
                luminance = luminance + where(share > 0.0, weight * take(cells.radiance, cell), 0.0)
                nearest = maximum(maximum(maximum(a, b), maximum(c, d)), nearest)
        put(overlays, target + size, luminance)
        put(overlays, target + 2 * size, nearest)
    put(overlays, target, cover)
