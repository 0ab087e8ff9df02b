"""The radiance of each cell.

A cell that shows one smooth surface is shaded once, at its centre; any other at all four samples.
"""

from typing import NamedTuple

from evreef_sim.compute.maths import (
    along,
    dot,
    mix,
    scaled,
)
from evreef_sim.compute.ops import (
    Array,
    Index,
    Int,
    Real,
    Vec,
    append,
    first,
    law,
    maximum,
    minimum,
    put,
    take,
    take4,
    to_int,
    to_real,
    where,
)
from evreef_sim.render.canvas import Canvas
from evreef_sim.render.coverage import Raster, sample_offset
from evreef_sim.render.glow import entry_of, glow_at, put_entry
from evreef_sim.render.lamps import halo
from evreef_sim.render.surfaces import Moment, Stage, eye_of, source_of
from evreef_sim.render.textures import Filter
from evreef_sim.render.visibility import touched
from evreef_sim.render.water import (
    LUMINANCE,
    Path,
    path_of,
    through_water,
    unblurred,
)

WHOLE, SPLIT = 1, 2  # The counters of the two lists of cells.


class Cells(NamedTuple):
    radiance: Array  # Planes: luminance, then red, green and blue if colour is wanted.
    nearness: Array  # Of the nearest sample; negated in a split cell.
    whole: Array  # Lists of row << 16 | column.
    split: Array


class Shading(NamedTuple):
    split_above: Real  # Spread of a cell's nearness, as a share; negative splits every cell.
    texture_filter: Filter


@law
def classify(
    at: Index,
    samples: Raster,
    stamp: int,
    columns: int,
    split_above: Real,
    with_background: bool,
    cells: Cells,
    counters: Array,
) -> None:
    if not touched(samples.stamps, first(at), stamp):
        return
    a, b, c, d = take4(samples.nearness, 4 * to_int(at))
    i, j, k, m = take4(samples.triangles, 4 * to_int(at))
    nearest, farthest = maximum(maximum(a, b), maximum(c, d)), minimum(minimum(a, b), minimum(c, d))
    spread = where((i == j) & (i == k) & (i == m), 0.0, nearest - farthest)
    gap = spread - split_above * (nearest + 1e-9)
    put(cells.nearness, at, where(gap > 0.0, -nearest, nearest))
    wanted = (nearest > 0.0) | with_background
    item = at + first(at) // columns * (65536 - columns)
    append(cells.whole, counters, WHOLE, wanted & (gap <= 0.0), item)
    append(cells.split, counters, SPLIT, wanted & (gap > 0.0), item)


@law
def _unscattered(
    stage: Stage,
    moment: Moment,
    canvas: Canvas,
    quality: Filter,
    records: Array,
    triangle: Int,
    x: Real,
    y: Real,
    spacing: Real,
) -> tuple[Vec, Path]:
    """A sample's radiance at the eye, if forward scattering did not blur it."""
    light, eye = stage.light, eye_of(moment)
    colour, direction, range_m, at_end = source_of(
        stage, moment, canvas, quality, records, triangle, x, y, spacing
    )
    path = path_of(light, eye[2], direction, range_m)
    colour = through_water(light, path, colour, eye[2], at_end)
    return halo(colour, moment.lamps, light, eye, direction, minimum(path.length_m, 100.0)), path


@law
def sample_glow(
    at: Index,
    stage: Stage,
    moment: Moment,
    canvas: Canvas,
    quality: Filter,
    triangles: Array,
    records: Array,
    glow: Array,
) -> None:
    """One sample for each entry of the glow, before it is blurred."""
    grid = stage.grid
    column, row = entry_of(grid, at)
    x, y = (column + 0.5) * grid.cells, (row + 0.5) * grid.cells
    triangle = take(triangles, 4 * (to_int(y) * canvas.columns + to_int(x)))
    colour, path = _unscattered(
        stage, moment, canvas, quality, records, triangle, x, y, 1.0 * grid.cells
    )
    share = 1.0 - unblurred(stage.light.green, path) + 1e-6
    put_entry(glow, at, scaled(colour, share), share)


@law
def shade(
    at: Index,
    which: int,
    stage: Stage,
    moment: Moment,
    canvas: Canvas,
    quality: Filter,
    with_background: bool,
    triangles: Array,
    records: Array,
    glow: Array,
    items: Array,
    counters: Array,
    radiance: Array,
) -> None:
    """Shade the cells in one of the lists."""
    if first(at) >= counters[which]:
        return
    item = take(items, minimum(at, counters[which] - 1))
    left, top = to_real(item & 0xFFFF), to_real(item >> 16)
    cell = (item >> 16) * canvas.columns + (item & 0xFFFF)
    count, spacing = (1, 1.0) if which == WHOLE else (4, 0.5)
    around = glow_at(stage.grid, glow, left + 0.5, top + 0.5)
    total = (left * 0.0, left * 0.0, left * 0.0)
    for sample in range(count):
        x, y = sample_offset(sample)
        x, y = left + (0.5 if count == 1 else x), top + (0.5 if count == 1 else y)
        triangle = take(triangles, 4 * cell + sample)
        own, path = _unscattered(stage, moment, canvas, quality, records, triangle, x, y, spacing)
        colour = (
            mix(around[0], own[0], unblurred(stage.light.red, path)),
            mix(around[1], own[1], unblurred(stage.light.green, path)),
            mix(around[2], own[2], unblurred(stage.light.blue, path)),
        )
        total = along(total, colour, where((triangle > 0) | with_background, 1.0 / count, 0.0))
    put(radiance, cell, dot(total, LUMINANCE))
    plane = canvas.columns * canvas.rows
    if len(radiance) > plane:
        put(radiance, cell + plane, total[0])
        put(radiance, cell + 2 * plane, total[1])
        put(radiance, cell + 3 * plane, total[2])
