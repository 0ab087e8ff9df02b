"""From cells to what the sensor uses: images, key frames and overlays of moving bodies."""

from evreef_sim.compute.maths import clamp, exp, log
from evreef_sim.compute.ops import (
    Array,
    Index,
    Int,
    Real,
    any_of,
    law,
    maximum,
    minimum,
    put,
    take,
    take2,
    take4,
    where,
)
from evreef_sim.render.canvas import Pixels
from evreef_sim.render.coverage import Raster
from evreef_sim.render.shading import Cells

OVERLAY_PLANES = 3  # The share covered, luminance times that share, nearness.


@law
def srgb_of(linear: Real) -> Real:
    linear = clamp(linear, 1e-9, 1.0)
    return where(linear <= 0.0031308, 12.92 * linear, 1.055 * exp(log(linear) * (1 / 2.4)) - 0.055)


@law
def develop(
    at: Index, pixels: Pixels, columns: int, cells: Cells, gains: tuple, out: Array, start: int
) -> None:
    """Each plane of radiance as 0 to 255 in sRGB, or as it is where its gain is 0."""
    cell, size = take(pixels.cell, at), len(cells.nearness)
    for plane in range(len(cells.radiance) // size):
        a, b = take2(cells.radiance, cell + plane * size)
        c, d = take2(cells.radiance, cell + (plane * size + columns))
        value = 0.25 * (a + b + c + d)
        if gains[plane] > 0.0:
            value = 255.0 * srgb_of(value * gains[plane]) + 0.5
        put(out, at + (start + plane) * len(pixels.x), value)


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
    put(key, cell + len(cells.nearness), nearest)


@law
def _cell_cover(samples: Raster, cells: Cells, cell: Int) -> tuple[Real, Real, Real]:
    a, b, c, d = take4(samples.nearness, 4 * cell)
    cover = where(a > 0.0, 1 / 16, 0.0) + where(b > 0.0, 1 / 16, 0.0)
    cover = cover + where(c > 0.0, 1 / 16, 0.0) + where(d > 0.0, 1 / 16, 0.0)
    luminance = where(cover > 0.0, 0.25 * take(cells.radiance, cell), 0.0)
    return cover, luminance, maximum(maximum(a, b), maximum(c, d))


@law
def make_overlay(
    at: Index,
    pixels: Pixels,
    columns: int,
    samples: Raster,
    stamp: int,
    cells: Cells,
    overlays: Array,
    slot: int,
) -> None:
    """The other planes are left stale where the first is 0."""
    cell, size = take(pixels.cell, at), len(pixels.x)
    target = at + OVERLAY_PLANES * slot * size
    upper, lower = take(samples.stamps, cell >> 4), take(samples.stamps, (cell + columns) >> 4)
    if not any_of((upper == stamp) | (lower == stamp)):
        put(overlays, target, 0.0)
        return
    a, b = _cell_cover(samples, cells, cell), _cell_cover(samples, cells, cell + 1)
    c = _cell_cover(samples, cells, cell + columns)
    d = _cell_cover(samples, cells, cell + columns + 1)
    put(overlays, target, a[0] + b[0] + c[0] + d[0])
    put(overlays, target + size, a[1] + b[1] + c[1] + d[1])
    put(overlays, target + 2 * size, maximum(maximum(a[2], b[2]), maximum(c[2], d[2])))
