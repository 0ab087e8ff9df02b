"""From cells to what event pixels use: key frames, and overlays of the moving bodies."""

from evreef_sim.compute.ops import (
    Array,
    Index,
    Real,
    any_of,
    law,
    maximum,
    minimum,
    put,
    take,
    take4,
    where,
)
from evreef_sim.render.canvas import Canvas, Pixels, window_of
from evreef_sim.render.coverage import Raster
from evreef_sim.render.shading import Cells

SLOPE_SHARE = 0.04  # Nearness that changes by more than this from place to place is an edge.
OVERLAY_PLANES = 3  # The share covered, luminance times that share, nearness.


@law
def _row_means(luminance: Array, at: Index, sharpening: Real) -> tuple[Real, Real]:
    """Of two neighbouring cells: plain, and sharpened."""
    inner = take(luminance, at) + take(luminance, at + 1)
    outer = take(luminance, at + -1) + take(luminance, at + 2)
    return 0.5 * inner, 0.5 * inner + sharpening * (inner - outer)


@law
def make_key(at: Index, columns: int, cells: Cells, sharpenings: tuple, key: Array) -> None:
    """Luminance and nearness of a pixel-sized square at every corner between cells: two planes.

    Entry (j, i) is centred on (j + 1, i + 1). Sharpening offsets the blur of interpolating it.
    Smooth surfaces take the first of `sharpenings`, and edges, which lose more, the second.
    """
    cell = at + 2 * columns
    p, q = take(cells.nearness, cell), take(cells.nearness, cell + 1)
    r, s = take(cells.nearness, cell + columns), take(cells.nearness, cell + columns + 1)
    at_edge = minimum(minimum(p, q), minimum(r, s)) < 0.0
    sharpening = where(at_edge, sharpenings[1], sharpenings[0])
    plain_a, a = _row_means(cells.radiance, cell, sharpening)
    plain_b, b = _row_means(cells.radiance, cell + columns, sharpening)
    above = _row_means(cells.radiance, cell + -columns, sharpening)[1]
    below = _row_means(cells.radiance, cell + 2 * columns, sharpening)[1]
    luminance = 0.5 * (a + b) + sharpening * (a + b - above - below)
    luminance = maximum(luminance, 0.4 * (plain_a + plain_b))  # Keeps undershoot out of the log.
    put(key, cell, luminance)
    nearest = luminance * 0.0
    for row in range(3):  # Over all that a point between this entry and the next ones can see.
        for column in range(3):
            nearest = maximum(abs(take(cells.nearness, cell + (row * columns + column))), nearest)
    middle = abs(s)  # An outline moves with what is in front, but a slope with its own depth.
    put(
        key,
        cell + len(cells.nearness),
        where(nearest > (1 + SLOPE_SHARE) * middle, nearest, middle),
    )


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
