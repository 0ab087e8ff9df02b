"""The radiance of each cell.

Water and the lie of a surface change slowly, so they are worked out once for each *fragment*: a
pixel or else a cell that shows one smooth surface, or else a cell's samples of one triangle. Texture
and shadow are read at up to four points of it.
"""

from typing import Any, NamedTuple

from evreef_sim.compute.lanes import WIDTH
from evreef_sim.compute.maths import dot, either, minus, plus, product, scaled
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
    prefetch,
    put,
    put2,
    put_row,
    sqrt,
    take,
    take4,
    take_row8,
    to_int,
    to_real,
    where,
)
from evreef_sim.render.canvas import Canvas
from evreef_sim.render.coverage import Raster
from evreef_sim.render.glow import entry_of, glow_at, put_entry
from evreef_sim.render.lamps import halo
from evreef_sim.render.surfaces import (
    Moment,
    Patch,
    Stage,
    background,
    eye_of,
    leaving,
    patch_at,
    point_offset,
    ray_at,
)
from evreef_sim.render.textures import Filter
from evreef_sim.render.visibility import touched
from evreef_sim.render.water import LUMINANCE, path_of, through_water, unblurred

# The counters of the lists. Pixels and cells are one fragment each; pairs are cells of two.
PIXELS, CELLS, PAIRS, SPLIT = 1, 2, 3, 4


class Cells(NamedTuple):
    radiance: Array  # Planes: luminance, then red, green and blue if colour is wanted.
    nearness: Array  # Of the nearest sample; negated where `tilts` were measured.
    tilts: Array  # Two planes: how much brighter the right half is than the whole, and the lower.
    sunlit: Array  # With caustics, pairs: a calm sun's luminance, and that times the range.
    pixels: Array  # Lists of row << 16 | column of a cell.
    whole: Array
    pairs: Array
    split: Array


class Shading(NamedTuple):
    """Neighbours in a chart count as one surface within these depths, in widths of a pixel."""

    spread_px: float  # Among a cell's samples. If negative, every sample is shaded.
    bend_px: float  # Of a pixel's diagonals from straight lines.
    cell_points: int  # 1 or 4 in a smooth cell, as there are 4 in a smooth pixel.
    filters: tuple[Filter, Filter, Filter]  # For pixels, for cells, and for parts of cells.


class Rule(NamedTuple):
    spread: Real  # As `Shading`, in shares of the nearness.
    bend: Real
    with_background: bool
    chart_starts: Array


@law
def _least(values: tuple) -> Real:
    return minimum(minimum(values[0], values[1]), minimum(values[2], values[3]))


@law
def _most(values: tuple) -> Real:
    return maximum(maximum(values[0], values[1]), maximum(values[2], values[3]))


@law
def _in_one_chart(rule: Rule, lowest: Int, highest: Int) -> Mask:
    alike = lowest >= highest
    if any_of(alike ^ True):
        alike = take(rule.chart_starts, highest) <= lowest
    return alike


@law
def _or_else(values: tuple, other: Real) -> tuple:
    a, b, c, d = values
    return (
        where(a > 0, a, other),
        where(b > 0, b, other),
        where(c > 0, c, other),
        where(d > 0, d, other),
    )


@law
def _is_smooth(nearness: tuple, triangles: tuple, rule: Rule) -> Mask:
    """Whether a cell shows one surface. Without the background, its empty samples do not count."""
    nearest, highest = _most(nearness), _most(triangles)
    if not rule.with_background:
        nearness, triangles = _or_else(nearness, nearest), _or_else(triangles, highest)
    lowest, is_level = _least(triangles), nearest - _least(nearness) <= rule.spread * nearest
    return (
        (rule.spread >= 0.0)
        & ((lowest == highest) | is_level)
        & _in_one_chart(rule, lowest, highest)
    )


@law
def _listed_cell(
    nearness: tuple,
    triangles: tuple,
    is_smooth: Mask,
    item: Int,
    rule: Rule,
    apart: Mask,
    cells: Cells,
    counters: Array,
) -> Real:
    """List one cell where its pixel is taken `apart`. Returns its entry of `Cells.nearness`."""
    nearest = _most(nearness)
    wanted = apart & ((nearest > 0.0) | rule.with_background)
    append(cells.whole, counters, CELLS, wanted & is_smooth, item)
    if any_of(wanted & (is_smooth ^ True)):
        a, b, c, d = triangles
        low, high = _least(triangles), _most(triangles)
        is_pair = ((a == low) | (a == high)) & ((b == low) | (b == high)) & (rule.spread >= 0.0)
        is_pair = is_pair & ((c == low) | (c == high)) & ((d == low) | (d == high))
        wanted = wanted & (is_smooth ^ True)
        append(cells.pairs, counters, PAIRS, wanted & is_pair, item)
        append(cells.split, counters, SPLIT, wanted & (is_pair ^ True), item)
    return where(apart, -nearest, nearest)


@law
def classify(
    at: Index, samples: Raster, stamp: int, columns: int, rule: Rule, cells: Cells, counters: Array
) -> None:
    """For each canvas pixel."""
    across = columns >> 1
    row = first(at) // across
    upper, lower = at + row * across, at + (row + 1) * across  # Pairs of cells.
    stamps, start = samples.stamps, 2 * (first(upper) & -16)
    if not (
        touched(stamps, start, stamp)
        or touched(stamps, start + 16, stamp)
        or touched(stamps, start + columns, stamp)
        or touched(stamps, start + columns + 16, stamp)
    ):
        return
    item = 2 * to_int(at) + row * (131072 - columns)
    a, b = take_row8(samples.nearness, upper), take_row8(samples.nearness, lower)
    i, j = take_row8(samples.triangles, upper), take_row8(samples.triangles, lower)
    p, q = _is_smooth(a[0:4], i[0:4], rule), _is_smooth(a[4:8], i[4:8], rule)
    r, s = _is_smooth(b[0:4], j[0:4], rule), _is_smooth(b[4:8], j[4:8], rule)
    lowest = _least((_least(i[0:4]), _least(i[4:8]), _least(j[0:4]), _least(j[4:8])))
    highest = _most((_most(i[0:4]), _most(i[4:8]), _most(j[0:4]), _most(j[4:8])))
    bend = abs(a[0] + b[7] - a[3] - b[4]) + abs(a[5] + b[2] - a[6] - b[1])
    whole = p & q & r & s & ((lowest == highest) | (bend < rule.bend * a[3]))
    whole = whole & _in_one_chart(rule, lowest, highest)
    append(cells.pixels, counters, PIXELS, whole & ((highest > 0) | rule.with_background), item)
    apart = whole ^ True
    upper_left = _listed_cell(a[0:4], i[0:4], p, item, rule, apart, cells, counters)
    upper_right = _listed_cell(a[4:8], i[4:8], q, item + 1, rule, apart, cells, counters)
    lower_left = _listed_cell(b[0:4], j[0:4], r, item + 65536, rule, apart, cells, counters)
    lower_right = _listed_cell(b[4:8], j[4:8], s, item + 65537, rule, apart, cells, counters)
    put_row(cells.nearness, upper, (upper_left, upper_right))
    put_row(cells.nearness, lower, (lower_left, lower_right))


@law
def _seen_through_water(
    stage: Stage, moment: Moment, direction: Vec, patch: Patch, seen: Mask
) -> tuple[Vec, Vec, Vec]:
    """The share of a surface's light that arrives, all other light, and the share left sharp."""
    light, eye, left = stage.light, eye_of(moment), patch.left
    path = path_of(light, eye[2], direction, patch.range_m)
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
    patch = patch_at(stage, moment, canvas, quality, records, triangle, x, y, 1.0 * grid.cells, 1)
    direction = ray_at(moment, canvas, x, y)[0]
    passed, veil, sharp = _seen_through_water(stage, moment, direction, patch, triangle > 0)
    share = 1.0 - sharp[1] + 1e-6
    put_entry(
        glow,
        at,
        scaled(plus(product(leaving(stage, patch, 0.0, 0.0)[0], passed), veil), share),
        share,
    )


@law
def _put_radiance(radiance: Array, canvas: Canvas, cell: Int, colour: Vec) -> None:
    put(radiance, cell, dot(colour, LUMINANCE))
    plane = canvas.columns * canvas.rows
    if len(radiance) > plane:
        put(radiance, cell + plane, colour[0])
        put(radiance, cell + 2 * plane, colour[1])
        put(radiance, cell + 3 * plane, colour[2])


@law
def _put_sunlit(cells: Cells, rule: Rule, cell: Int, luminances: tuple[Real, Real]) -> None:
    if len(cells.sunlit) > 1 and rule.with_background:
        put2(cells.sunlit, 2 * cell, luminances)


@law
def _cell_of(canvas: Canvas, item: Int) -> Int:
    return (item >> 16) * canvas.columns + (item & 0xFFFF)


@law
def _where_bit(bits: Int, bit: int, a: Any, b: Any) -> Any:
    return where((bits & bit) > 0, a, b)


@law
def _samples_showing(triangles: tuple, triangle: Int) -> Int:
    """One bit for each of a cell's samples."""
    a, b, c, d = triangles
    upper = where(a == triangle, 1, 0) + where(b == triangle, 2, 0)
    return upper + where(c == triangle, 4, 0) + where(d == triangle, 8, 0)


@law
def _next_fragment(which: int, each_sample: bool, triangles: tuple, left: Int) -> tuple[Int, Int]:
    """A triangle, and the bits of the samples that it is shaded for, out of those `left`."""
    a, b, c, d = triangles
    triangle = _where_bit(left, 8, d, _where_bit(left, 4, c, _where_bit(left, 2, b, a)))
    if each_sample:
        return triangle, _where_bit(
            left, 8, 8, _where_bit(left, 4, 4, _where_bit(left, 2, 2, left))
        )
    return triangle, (left if which <= CELLS else left & _samples_showing(triangles, triangle))


@law
def _middle_of(bits: Int) -> tuple[Real, Real, Real]:
    """Of some samples of a cell, from the cell's own; and their share of it."""
    a, b = _where_bit(bits, 1, 0.25, 0.0), _where_bit(bits, 2, 0.25, 0.0)
    c, d = _where_bit(bits, 4, 0.25, 0.0), _where_bit(bits, 8, 0.25, 0.0)
    share = a + b + c + d
    half = 0.5 / maximum(share, 0.25)
    return (b + d) * half - 0.25, (c + d) * half - 0.25, share


@law
def shade(
    at: Index,
    which: int,
    points: int,
    stage: Stage,
    moment: Moment,
    canvas: Canvas,
    quality: Filter,
    rule: Rule,
    triangles: Array,
    records: Array,
    glow: Array,
    items: Array,
    counters: Array,
    cells: Cells,
) -> None:
    """Shade what one of the lists holds, at 1 or 4 `points` of each fragment."""
    if first(at) >= counters[which]:
        return
    if first(at) + 3 * WIDTH <= counters[which]:
        prefetch(triangles, 4 * _cell_of(canvas, take(items, at + 2 * WIDTH)))
        coming = 16 * take(triangles, 4 * _cell_of(canvas, take(items, at + WIDTH)) + 3)
        prefetch(records, coming)
        prefetch(stage.attributes, coming)
    item = where(at < counters[which], take(items, at), items[first(at)])
    left_edge, top, cell = to_real(item & 0xFFFF), to_real(item >> 16), _cell_of(canvas, item)
    middle = 1.0 if which == PIXELS else 0.5
    around = glow_at(stage.grid, glow, left_edge + middle, top + middle)
    shown, total = take4(triangles, 4 * cell), (top * 0.0, top * 0.0, top * 0.0)
    to_do = 15 - where(rule.with_background, cell * 0, _samples_showing(shown, 0))
    tilt_x, tilt_y, sun = top * 0.0, top * 0.0, (top * 0.0, top * 0.0)
    while any_of(to_do > 0):
        triangle, samples = _next_fragment(which, rule.spread < 0.0, shown, to_do)
        to_do, (off_x, off_y, share) = to_do - samples, _middle_of(samples)
        x, y = left_edge + middle + off_x, top + middle + off_y
        seen, direction = triangle > 0, ray_at(moment, canvas, x, y)[0]
        spacing = sqrt(share) * (0.5 if which == CELLS and points > 1 else 1.0)
        patch = patch_at(stage, moment, canvas, quality, records, triangle, x, y, spacing, points)
        passed, veil, sharp = _seen_through_water(stage, moment, direction, patch, seen)
        passed, haze = product(passed, sharp), plus(around, product(minus(veil, around), sharp))
        for point in range(points):
            right, down = point_offset(point, points)
            colour, calm = haze, top * 0.0
            if any_of(seen):
                radiance, sunlit = leaving(stage, patch, right, down)
                colour = plus(haze, product(passed, radiance))
                calm = dot(product(passed, sunlit), LUMINANCE)
            if which == PIXELS:
                target = cell + (point >> 1) * canvas.columns + (point & 1)
                _put_radiance(cells.radiance, canvas, target, colour)
                _put_sunlit(cells, rule, target, (calm, calm * patch.range_m))
            else:
                colour, calm = scaled(colour, share * (1 / points)), calm * share * (1 / points)
                sun = sun[0] + calm, sun[1] + calm * patch.range_m
                weight, total = 4.0 * dot(colour, LUMINANCE), plus(total, colour)
                tilt_x = tilt_x + weight * (off_x + right * spacing)
                tilt_y = tilt_y + weight * (off_y + down * spacing)
    if which > PIXELS:
        _put_radiance(cells.radiance, canvas, cell, total)
        _put_sunlit(cells, rule, cell, sun)
    if which > PIXELS and rule.with_background:
        put(cells.tilts, cell, tilt_x)
        put(cells.tilts, cell + len(cells.nearness), tilt_y)
