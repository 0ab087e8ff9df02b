"""The radiance of each cell.

Light and water change slowly across a smooth surface, so they are worked out once for a pixel that
shows one triangle, once for a cell that shows one smooth surface, and otherwise at every sample.
The texture is read at least once a cell.
"""

from typing import NamedTuple

from evreef_sim.compute.maths import along, dot, either, minus, plus, product, scaled
from evreef_sim.compute.ops import (
    Array,
    Index,
    Int,
    Mask,
    Real,
    Vec,
    any_of,
    append,
    first,
    law,
    maximum,
    minimum,
    put,
    put2,
    take,
    take8,
    to_int,
    to_real,
    where,
)
from evreef_sim.render.canvas import Canvas
from evreef_sim.render.coverage import Raster, sample_offset
from evreef_sim.render.glow import entry_of, glow_at, put_entry
from evreef_sim.render.lamps import halo
from evreef_sim.render.surfaces import (
    Moment,
    Stage,
    background,
    eye_of,
    lit_surface,
    ray_at,
)
from evreef_sim.render.textures import Filter, filtered
from evreef_sim.render.visibility import touched
from evreef_sim.render.water import LUMINANCE, path_of, through_water, unblurred

# The counters of the lists: of pixels, of cells, and of cells that are split into their samples.
PIXELS, CELLS, SPLIT = 1, 2, 3


class Cells(NamedTuple):
    radiance: Array  # Planes: luminance, then red, green and blue if colour is wanted.
    nearness: Array  # Of the nearest sample; negated in a split cell.
    pixels: Array  # Lists of row << 16 | column of a cell.
    whole: Array
    split: Array


class Shading(NamedTuple):
    split_above: Real  # Spread of a cell's nearness, as a share; negative splits every cell.
    filters: tuple[Filter, Filter, Filter]  # For each list.


@law
def _alike(triangles: tuple, triangle: Int) -> Mask:
    a, b, c, d = triangles
    return (a == triangle) & (b == triangle) & (c == triangle) & (d == triangle)


@law
def _listed_cell(
    nearness: tuple,
    triangles: tuple,
    item: Int,
    rule: tuple,
    apart: Mask,
    cells: Cells,
    counters: Array,
) -> Real:
    """List one cell where its pixel is taken `apart`. Returns its entry of `Cells.nearness`."""
    split_above, with_background = rule
    a, b, c, d = nearness
    nearest, farthest = maximum(maximum(a, b), maximum(c, d)), minimum(minimum(a, b), minimum(c, d))
    spread = where(_alike(triangles, triangles[0]), 0.0, nearest - farthest)
    gap = spread - split_above * (nearest + 1e-9)
    wanted = apart & ((nearest > 0.0) | with_background)
    append(cells.whole, counters, CELLS, wanted & (gap <= 0.0), item)
    append(cells.split, counters, SPLIT, wanted & (gap > 0.0), item)
    return where(gap > 0.0, -nearest, nearest)


@law
def classify(
    at: Index, samples: Raster, stamp: int, columns: int, rule: tuple, cells: Cells, counters: Array
) -> None:
    """For each canvas pixel. `rule` is `split_above`, and whether to shade the background."""
    row = 2 * (first(at) // (columns >> 1))
    start = row * (columns >> 1) + 2 * (first(at) & -16)
    stamps, lower = samples.stamps, start + columns
    if not (
        touched(stamps, start, stamp)
        or touched(stamps, start + 16, stamp)
        or touched(stamps, lower, stamp)
        or touched(stamps, lower + 16, stamp)
    ):
        return
    cell = row * (columns >> 1) + 2 * to_int(at)
    item = cell + row * (65536 - columns)
    a, b = take8(samples.nearness, 4 * cell), take8(samples.nearness, 4 * (cell + columns))
    i, j = take8(samples.triangles, 4 * cell), take8(samples.triangles, 4 * (cell + columns))
    whole = (
        _alike(i[0:4], i[0]) & _alike(i[4:8], i[0]) & _alike(j[0:4], i[0]) & _alike(j[4:8], i[0])
    )
    whole = whole & (rule[0] >= 0.0)
    append(cells.pixels, counters, PIXELS, whole & ((i[0] > 0) | rule[1]), item)
    apart = whole ^ True
    upper_left = _listed_cell(a[0:4], i[0:4], item, rule, apart, cells, counters)
    upper_right = _listed_cell(a[4:8], i[4:8], item + 1, rule, apart, cells, counters)
    lower_left = _listed_cell(b[0:4], j[0:4], item + 65536, rule, apart, cells, counters)
    lower_right = _listed_cell(b[4:8], j[4:8], item + 65537, rule, apart, cells, counters)
    put2(cells.nearness, cell, (upper_left, upper_right))
    put2(cells.nearness, cell + columns, (lower_left, lower_right))


@law
def _seen_through_water(
    stage: Stage, moment: Moment, direction: Vec, range_m: Real, left: Vec, seen: Mask
) -> tuple[Vec, Vec, Vec]:
    """The share of a surface's light that arrives, all other light, and the share left sharp."""
    light, eye = stage.light, eye_of(moment)
    path = path_of(light, eye[2], direction, range_m)
    passed, veil = through_water(light, path, eye[2], left)
    veil = halo(veil, moment.lamps, light, eye, direction, minimum(path.length_m, 100.0))
    if any_of(seen ^ True):
        beyond = product(background(stage, moment, direction, left), passed)
        veil = either(seen, veil, plus(veil, beyond))
    return scaled(passed, where(seen, 1.0, 0.0)), veil, unblurred(light, path)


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
    lit, footprint, taps, range_m, left = lit_surface(
        stage, moment, canvas, quality, records, triangle, x, y, 1.0 * grid.cells
    )
    direction = ray_at(moment, canvas, x, y)[0]
    passed, veil, sharp = _seen_through_water(stage, moment, direction, range_m, left, triangle > 0)
    albedo = filtered(stage.atlas, taps, footprint[0], footprint[1])
    share = 1.0 - sharp[1] + 1e-6
    put_entry(glow, at, scaled(plus(product(product(albedo, lit), passed), veil), share), share)


@law
def _put_radiance(radiance: Array, canvas: Canvas, cell: Int, colour: Vec) -> None:
    put(radiance, cell, dot(colour, LUMINANCE))
    plane = canvas.columns * canvas.rows
    if len(radiance) > plane:
        put(radiance, cell + plane, colour[0])
        put(radiance, cell + 2 * plane, colour[1])
        put(radiance, cell + 3 * plane, colour[2])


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
    """Shade what one of the lists holds."""
    if first(at) >= counters[which]:
        return
    item = take(items, minimum(at, counters[which] - 1))
    left_edge, top = to_real(item & 0xFFFF), to_real(item >> 16)
    cell = (item >> 16) * canvas.columns + (item & 0xFFFF)
    middle = 1.0 if which == PIXELS else 0.5
    samples, spacing = (4, 0.5) if which == SPLIT else (1, 1.0)
    around = glow_at(stage.grid, glow, left_edge + middle, top + middle)
    total = (top * 0.0, top * 0.0, top * 0.0)
    for sample in range(samples):
        x, y = sample_offset(sample)
        x, y = (
            left_edge + (x if which == SPLIT else middle),
            top + (y if which == SPLIT else middle),
        )
        triangle = take(triangles, 4 * cell + sample)
        seen, direction = triangle > 0, ray_at(moment, canvas, x, y)[0]
        lit, footprint, taps, range_m, left = lit_surface(
            stage, moment, canvas, quality, records, triangle, x, y, spacing
        )
        passed, veil, sharp = _seen_through_water(stage, moment, direction, range_m, left, seen)
        white = product(product(lit, passed), sharp)
        black = plus(around, product(minus(veil, around), sharp))
        u, v, ux, vx, uy, vy = footprint
        for quarter in range(4 if which == PIXELS else 1):
            right, down = (quarter & 1) + 0.5 - middle, (quarter >> 1) + 0.5 - middle
            albedo = filtered(
                stage.atlas, taps, u + right * ux + down * uy, v + right * vx + down * vy
            )
            colour = plus(black, product(white, albedo))
            total = along(total, colour, where(seen | with_background, 1.0 / samples, 0.0))
            if sample == samples - 1:
                _put_radiance(
                    radiance, canvas, cell + (quarter >> 1) * canvas.columns + (quarter & 1), total
                )
                total = (top * 0.0, top * 0.0, top * 0.0)
