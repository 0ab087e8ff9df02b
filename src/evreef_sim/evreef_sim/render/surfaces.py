"""The light that leaves a surface, or the background, towards the camera."""

from typing import NamedTuple

from evreef_sim.compute.maths import (
    Affine,
    along,
    barycentric,
    clamp,
    cross,
    dot,
    either,
    minus,
    rotate,
    scaled,
    unit,
)
from evreef_sim.compute.ops import (
    Array,
    Int,
    Real,
    Vec,
    any_of,
    bits_of,
    law,
    maximum,
    sqrt,
    take,
    take16,
    where,
)
from evreef_sim.render.atlas import Atlas
from evreef_sim.render.canvas import Canvas, ray_through
from evreef_sim.render.coverage import Record, planes_at
from evreef_sim.render.glow import Grid
from evreef_sim.render.lamps import Lamps, lamplight
from evreef_sim.render.shadows import Shadows, daylight_reaching, sunlight_past_hull
from evreef_sim.render.textures import Filter, Footprint, Taps, filtered, taps_for
from evreef_sim.render.water import Daylight, left_at_depth
from evreef_sim.render.waves import caustic, sky_from_below

HORIZON_M = 1e4
BOUNCE = 0.25  # Sky light from below, as a share of that from above.


class Stage(NamedTuple):
    """All that shading needs and that never changes."""

    attributes: Array
    pose_of_run: Array
    first_moving: int
    atlas: Atlas
    shadows: Shadows
    light: Daylight
    caustics: Real  # Their strength.
    grid: Grid


class Moment(NamedTuple):
    world_from_camera: Affine
    hull_from_world: Affine
    poses: Array
    waves: Array
    lamps: Lamps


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
    """Tilt a normal by a normal map. `along_x` and `along_y` follow the surface in the image."""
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
) -> tuple[Real, Footprint, Taps, Vec, Vec]:
    """Depth, how to read the albedo, and the normal before and after the normal map."""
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
        taps = taps_for(stage.atlas, look & 0x7FFF, footprint, quality)
        tilted = _bumped(
            normal,
            filtered(stage.atlas, taps, footprint[0], footprint[1]),
            scaled(rotate(moment.world_from_camera, along_x), 1e6),
            scaled(rotate(moment.world_from_camera, along_y), 1e6),
            footprint,
        )
        bumped = either((look & 0x7FFF) > 0, tilted, normal)
    return depth, footprint, taps_for(stage.atlas, look >> 15, footprint, quality), normal, bumped


@law
def _lit(stage: Stage, moment: Moment, point: Vec, normal: Vec, bumped: Vec, blur_m: Real) -> Real:
    """Daylight on a surface, before the water above has dimmed it."""
    light = stage.light
    sun, sky = daylight_reaching(stage.shadows, point, normal)
    sun = light.sun * sun * sunlight_past_hull(moment.hull_from_world, point)
    if stage.caustics > 0.0:
        sun = sun * caustic(moment.waves, stage.caustics, light, point, blur_m)
    from_sky = light.sky * sky * (0.5 * (1 + BOUNCE) - 0.5 * (1 - BOUNCE) * bumped[2])
    return sun * maximum(dot(bumped, light.to_sun), 0.0) + from_sky


@law
def eye_of(moment: Moment) -> Vec:
    return moment.world_from_camera[3], moment.world_from_camera[7], moment.world_from_camera[11]


@law
def ray_at(moment: Moment, canvas: Canvas, x: Real, y: Real) -> tuple[Vec, Real]:
    """Its direction in the world, and its length for each metre of depth."""
    ray = rotate(moment.world_from_camera, ray_through(canvas, x, y))
    stretch = sqrt(dot(ray, ray))
    return scaled(ray, 1.0 / stretch), stretch


@law
def background(stage: Stage, moment: Moment, direction: Vec, left: Vec) -> Vec:
    light, eye = stage.light, eye_of(moment)
    beyond = direction[2] * 0.0 + light.sky
    if light.has_water and eye[2] > 0.0 and any_of(direction[2] < 0.0):
        beyond = where(
            direction[2] < 0.0, sky_from_below(moment.waves, light, eye, direction), beyond
        )
    return scaled(left, beyond)


@law
def lit_surface(
    stage: Stage,
    moment: Moment,
    canvas: Canvas,
    quality: Filter,
    records: Array,
    triangle: Int,
    x: Real,
    y: Real,
    spacing: Real,
) -> tuple[Vec, Footprint, Taps, Real, Vec]:
    """A white surface's radiance; how to read its albedo; its range; the daylight left there."""
    direction, stretch = ray_at(moment, canvas, x, y)
    record = take16(records, 16 * triangle)
    depth, footprint, taps, normal, bumped = _surface(
        stage, moment, canvas, quality, triangle, record, x, y, spacing
    )
    range_m = where(triangle > 0, depth * stretch, HORIZON_M)
    point = along(eye_of(moment), direction, range_m)
    left = left_at_depth(stage.light, point[2])
    daylight = _lit(stage, moment, point, normal, bumped, depth * maximum(spacing, 2.0) / canvas.fx)
    lit = lamplight(scaled(left, daylight), moment.lamps, stage.light, point, bumped)
    return lit, footprint, taps, range_m, left
