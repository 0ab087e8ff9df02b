"""The radiance of each cell.

Water and the lie of a surface change slowly, so they are worked out once for each fragment.
Texture and shadow are read at up to four points of it.
"""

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
    first,
    law,
    minimum,
    prefetch,
    put,
    put2,
    sqrt,
    take,
    take4,
    to_int,
    to_real,
    where,
)
from evreef_sim.render.canvas import Canvas
from evreef_sim.render.fragments import (
    CELLS,
    PIXELS,
    Cells,
    Rule,
    cell_of,
    middle_of,
    next_fragment,
    samples_showing,
)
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
from evreef_sim.render.water import LUMINANCE, path_of, through_water, unblurred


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
        prefetch(items, at + 6 * WIDTH)
        prefetch(triangles, 4 * cell_of(canvas, take(items, at + 2 * WIDTH)))
        coming = take4(triangles, 4 * cell_of(canvas, take(items, at + WIDTH)))
        for sample in range(0 if which > CELLS else 3, 4, 3):
            prefetch(records, 16 * coming[sample])
            prefetch(stage.attributes, 16 * coming[sample])
    item = where(at < counters[which], take(items, at), items[first(at)])
    left_edge, top, cell = to_real(item & 0xFFFF), to_real(item >> 16), cell_of(canvas, item)
    middle = 1.0 if which == PIXELS else 0.5
    around = glow_at(stage.grid, glow, left_edge + middle, top + middle)
    shown, total = take4(triangles, 4 * cell), (top * 0.0, top * 0.0, top * 0.0)
    to_do = 15 - where(rule.with_background, cell * 0, samples_showing(shown, 0))
    tilt_x, tilt_y, sun = top * 0.0, top * 0.0, (top * 0.0, top * 0.0)
    while any_of(to_do > 0):
        triangle, samples = next_fragment(which, rule.spread < 0.0, shown, to_do)
        to_do, (off_x, off_y, share) = to_do - samples, middle_of(samples)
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
