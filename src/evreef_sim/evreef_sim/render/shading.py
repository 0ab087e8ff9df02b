"""The radiance of each cell.

A cell that shows one smooth surface is shaded once, at its centre; any other at all four samples.
"""

from typing import NamedTuple

from evreef_sim.compute.maths import (
    Affine,
    along,
    barycentric,
    clamp,
    cross,
    dot,
    minus,
    rotate,
    scaled,
    unit,
)
from evreef_sim.compute.ops import (
    Array,
    Index,
    Int,
    Real,
    Vec,
    any_of,
    append,
    bits_of,
    first,
    law,
    maximum,
    minimum,
    put,
    sqrt,
    take,
    take4,
    take16,
    to_int,
    to_real,
    where,
)
from evreef_sim.render.atlas import Atlas
from evreef_sim.render.canvas import Canvas, ray_through
from evreef_sim.render.coverage import Raster, Record, planes_at, sample_offset
from evreef_sim.render.shadows import Shadows, daylight_reaching, sunlight_past_hull
from evreef_sim.render.textures import Filter, Footprint, filtered
from evreef_sim.render.visibility import touched
from evreef_sim.render.water import BOUNCE, SCENE_ALBEDO, SKY, Daylight, path_of, through_water

LUMINANCE = (0.2126, 0.7152, 0.0722)  # Rec. 709.
HORIZON_M = 1e4
WHOLE, SPLIT = 1, 2  # The counters of the two lists of cells.


class Stage(NamedTuple):
    """All that shading needs and that never changes."""

    attributes: Array
    pose_of_run: Array
    first_moving: int
    atlas: Atlas
    shadows: Shadows
    light: Daylight


class Moment(NamedTuple):
    world_from_camera: Affine
    hull_from_world: Affine
    poses: Array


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
def _footprint(record: Record, uvs: tuple, b: Real, c: Real, reach: Real) -> Footprint:
    """`reach` is the depth times the distance between samples in cells."""
    bx, by = (record[7] - b * record[4]) * reach, (record[8] - b * record[5]) * reach
    cx, cy = (record[10] - c * record[4]) * reach, (record[11] - c * record[5]) * reach
    ub, vb, uc, vc = uvs[2] - uvs[0], uvs[3] - uvs[1], uvs[4] - uvs[0], uvs[5] - uvs[1]
    u, v = uvs[0] + b * ub + c * uc, uvs[1] + b * vb + c * vc
    return u, v, bx * ub + cx * uc, bx * vb + cx * vc, by * ub + cy * uc, by * vb + cy * vc


@law
def _bumped(normal: Vec, texel: Vec, along_x: Vec, along_y: Vec, footprint: Footprint) -> Vec:
    """Tilt a normal by a normal map. `along_x` and `along_y` follow the surface across the image."""
    _, _, ux, vx, uy, vy = footprint
    side = where(ux * vy > uy * vx, 1.0, -1.0)
    along_u = minus(scaled(along_x, vy * side), scaled(along_y, vx * side))
    tangent = unit(along(along_u, normal, -dot(along_u, normal)))
    bitangent = scaled(cross(tangent, normal), side)
    tilted = along(scaled(normal, texel[2] - 0.5), tangent, texel[0] - 0.5)
    return unit(along(tilted, bitangent, texel[1] - 0.5))


@law
def _surface(
    stage: Stage,
    moment: Moment,
    canvas: Canvas,
    quality: Filter,
    triangle: Int,
    record: Record,
    x: Real,
    y: Real,
    spacing: Real,
) -> tuple[Real, Vec, Vec, Vec]:
    """Depth, albedo, and the normal before and after the normal map."""
    nearness, b, c = planes_at(record, x, y)
    depth = clamp(1.0 / maximum(nearness, 1e-9), canvas.near_m, HORIZON_M)
    b, c = clamp(b * depth, -0.5, 1.5), clamp(c * depth, -0.5, 1.5)
    row = take16(stage.attributes, 16 * triangle)
    normal = barycentric(row[0:3], row[3:6], row[6:9], b, c)
    if any_of(triangle >= stage.first_moving):
        normal = rotate(take16(moment.poses, 16 * take(stage.pose_of_run, triangle >> 4)), normal)
    normal = bumped = unit(normal)
    footprint = _footprint(record, row[9:15], b, c, depth * spacing)
    look = bits_of(row[15])
    if any_of((look & 0x7FFF) > 0):
        ray = ray_through(canvas, x, y)
        along_x = along((nearness / canvas.fx, 0.0, 0.0), ray, -record[4])
        along_y = along((0.0, nearness / canvas.fy, 0.0), ray, -record[5])
        tilted = _bumped(
            normal,
            filtered(stage.atlas, look & 0x7FFF, footprint, quality),
            scaled(rotate(moment.world_from_camera, along_x), 1e6),
            scaled(rotate(moment.world_from_camera, along_y), 1e6),
            footprint,
        )
        mapped = (look & 0x7FFF) > 0
        bumped = (
            where(mapped, tilted[0], normal[0]),
            where(mapped, tilted[1], normal[1]),
            where(mapped, tilted[2], normal[2]),
        )
    return depth, filtered(stage.atlas, look >> 15, footprint, quality), normal, bumped


@law
def radiance_at(
    stage: Stage,
    moment: Moment,
    canvas: Canvas,
    quality: Filter,
    records: Array,
    triangle: Int,
    x: Real,
    y: Real,
    spacing: Real,
) -> Vec:
    light, m = stage.light, moment.world_from_camera
    ray = rotate(m, ray_through(canvas, x, y))
    stretch = sqrt(dot(ray, ray))
    seen = triangle > 0
    range_m = surroundings = red = green = blue = stretch * 0.0 + SKY
    if any_of(seen):
        record = take16(records, 16 * triangle)
        depth, albedo, normal, bumped = _surface(
            stage, moment, canvas, quality, triangle, record, x, y, spacing
        )
        point = along((m[3], m[7], m[11]), ray, depth)
        sun, sky = daylight_reaching(stage.shadows, point, normal)
        sun = sun * sunlight_past_hull(moment.hull_from_world, point)
        lit = light.sun * sun * maximum(dot(bumped, light.to_sun), 0.0)
        lit = lit + SKY * sky * (0.5 * (1 + BOUNCE) - 0.5 * (1 - BOUNCE) * bumped[2])
        red = where(seen, albedo[0] * lit, red)
        green = where(seen, albedo[1] * lit, green)
        blue = where(seen, albedo[2] * lit, blue)
        surroundings = where(seen, SCENE_ALBEDO * (SKY - light.sun * light.to_sun[2]), surroundings)
        range_m = depth * stretch
    path = path_of(light, m[11], scaled(ray, 1.0 / stretch), where(seen, range_m, HORIZON_M))
    return (
        through_water(light.red, path, red, surroundings),
        through_water(light.green, path, green, surroundings),
        through_water(light.blue, path, blue, surroundings),
    )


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
    total = (left * 0.0, left * 0.0, left * 0.0)
    for sample in range(count):
        x, y = sample_offset(sample)
        x, y = left + (0.5 if count == 1 else x), top + (0.5 if count == 1 else y)
        triangle = take(triangles, 4 * cell + sample)
        colour = radiance_at(stage, moment, canvas, quality, records, triangle, x, y, spacing)
        total = along(total, colour, where((triangle > 0) | with_background, 1.0 / count, 0.0))
    put(radiance, cell, dot(total, LUMINANCE))
    plane = canvas.columns * canvas.rows
    if len(radiance) > plane:
        put(radiance, cell + plane, total[0])
        put(radiance, cell + 2 * plane, total[1])
        put(radiance, cell + 3 * plane, total[2])
