"""Exact labels at pixel centres: depth, instance, flow and whether the flow is valid."""

from typing import NamedTuple

from evreef_sim.compute.maths import Affine, barycentric, clamp, transform
from evreef_sim.compute.ops import (
    Array,
    Index,
    Real,
    any_of,
    bits_of,
    floor,
    from_bits,
    law,
    maximum,
    put,
    take,
    take16,
    to_int,
    where,
)
from evreef_sim.render.canvas import Canvas, Pixels, projected
from evreef_sim.render.coverage import Raster, planes_at
from evreef_sim.render.geometry import Geometry, corners_of, posed

FLOW_STEPS_PER_PX = 256  # Rounding to this halves the file.
HIDING_SHARE = 0.004  # A surface hides a point if it is nearer by this share of the depth.
SURFACE_PLANES = 5  # Nearness, its slope per cell, the triangle's bits, two barycentric shares.


class Frontier(NamedTuple):
    """The sensor's edges on the canvas, in cells."""

    left: Real
    top: Real
    right: Real
    bottom: Real


@law
def note_surface(
    at: Index,
    pixels: Pixels,
    canvas: Canvas,
    centres: Raster,
    records: Array,
    label_of_run: Array,
    surface: Array,
    out: Array,
) -> None:
    """Keep the point that each pixel sees. `out` starts with planes of depth and instance."""
    size, centre = len(pixels.x), take(pixels.centre, at)
    triangle, nearness = take(centres.triangles, centre), take(centres.nearness, centre)
    depth = where(triangle > 0, 1.0 / maximum(nearness, 1e-30), 0.0)
    record = take16(records, 16 * triangle)
    x, y = projected(canvas, (take(pixels.x, at), take(pixels.y, at), 1.0))
    _, b, c = planes_at(record, x, y)
    put(surface, at, nearness)
    put(surface, at + size, abs(record[4]) + abs(record[5]))
    put(surface, at + 2 * size, from_bits(triangle))
    put(surface, at + 3 * size, b * depth)
    put(surface, at + 4 * size, c * depth)
    put(out, at, depth)
    put(out, at + size, take(label_of_run, triangle >> 4))


@law
def _rounded(flow_px: Real) -> Real:
    return floor(clamp(flow_px, -3e4, 3e4) * FLOW_STEPS_PER_PX + 0.5) * (1 / FLOW_STEPS_PER_PX)


@law
def follow_surface(
    at: Index,
    pixels: Pixels,
    canvas: Canvas,
    frontier: Frontier,
    surface: Array,
    now_from_then: Affine,
    camera_from_world: Affine,
    geometry: Geometry,
    first_moving: int,
    poses: Array,
    sample_nearness: Array,
    out: Array,
) -> None:
    """Find the last frame's points in this one. Fills `out`'s planes 2 to 4: flow x, y and valid."""
    size = len(pixels.x)
    ray = take(pixels.x, at), take(pixels.y, at), 1.0
    nearness, triangle = take(surface, at), bits_of(take(surface, at + 2 * size))
    seen, moves = triangle > 0, triangle >= first_moving
    x, y, z = transform(now_from_then, ray, nearness)  # The point, times its old nearness.
    if any_of(moves):
        pose = take16(poses, 16 * take(geometry.pose_of_run, triangle >> 4))
        a, b, c = corners_of(geometry, triangle)
        shares = take(surface, at + 3 * size), take(surface, at + 4 * size)
        point = barycentric(posed(pose, a), posed(pose, b), posed(pose, c), shares[0], shares[1])
        point = transform(camera_from_world, point, 1.0)
        x = where(moves, point[0] * nearness, x)
        y = where(moves, point[1] * nearness, y)
        z = where(moves, point[2] * nearness, z)
    in_front = z >= canvas.near_m * nearness
    z = maximum(z, canvas.near_m * nearness + 1e-30)
    column, row = projected(canvas, (x, y, z))
    old_column, old_row = projected(canvas, ray)
    put(out, at + 2 * size, where(seen, _rounded(0.5 * (column - old_column)), 0.0))
    put(out, at + 3 * size, where(seen, _rounded(0.5 * (row - old_row)), 0.0))

    inside = (column >= frontier.left) & (column <= frontier.right)
    inside = inside & (row >= frontier.top) & (row <= frontier.bottom)
    i = to_int(2.0 * clamp(column, frontier.left, frontier.right))
    j = to_int(2.0 * clamp(row, frontier.top, frontier.bottom))
    sample = 4 * ((j >> 1) * canvas.columns + (i >> 1)) + 2 * (j & 1) + (i & 1)
    # The nearest sample is up to a quarter of a cell away, where the point's own surface differs.
    limit = (nearness * (1 + HIDING_SHARE) + 0.5 * take(surface, at + size)) / z
    unhidden = take(sample_nearness, sample) <= limit
    put(out, at + 4 * size, where(seen & in_front & inside & unhidden, 1.0, 0.0))
