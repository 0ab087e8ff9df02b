"""The cells of a frame under the caustics of another time.

Caustics change much faster than the view does, and only they need working out again.
"""

from evreef_sim.compute.maths import along, rotate
from evreef_sim.compute.ops import (
    Array,
    Index,
    any_of,
    first,
    law,
    maximum,
    put,
    take,
    take2,
    to_int,
    to_real,
)
from evreef_sim.render.canvas import Canvas, ray_through
from evreef_sim.render.shading import Cells
from evreef_sim.render.surfaces import HORIZON_M, Moment, Stage, eye_of
from evreef_sim.render.waves import caustic

# Planes of what is kept of the cells. Tilts are shares of the luminance.
STEADY, CALM_SUN, NEARNESS, TILT_X, TILT_Y, KEPT_PLANES = range(6)


@law
def keep(at: Index, cells: Cells, kept: Array) -> None:
    size, luminance = len(cells.nearness), take(cells.radiance, at)
    calm, rippled = take2(cells.sunlit, 2 * to_int(at))
    inverse = 1.0 / maximum(luminance, 1e-30)
    put(kept, at + STEADY * size, maximum(luminance - rippled, 0.0))
    put(kept, at + CALM_SUN * size, calm)
    put(kept, at + NEARNESS * size, take(cells.nearness, at))
    put(kept, at + TILT_X * size, take(cells.tilts, at) * inverse)
    put(kept, at + TILT_Y * size, take(cells.tilts, at + size) * inverse)


@law
def relight(
    at: Index, stage: Stage, moment: Moment, canvas: Canvas, kept: Array, cells: Cells
) -> None:
    """`moment` has the frame's camera and the other time's waves."""
    size = len(cells.nearness)
    luminance, calm = take(kept, at + STEADY * size), take(kept, at + CALM_SUN * size)
    nearness = take(kept, at + NEARNESS * size)
    if any_of(calm > 0.0):
        row, depth = first(at) // canvas.columns, 1.0 / maximum(abs(nearness), 1 / HORIZON_M)
        x = to_real(to_int(at) - row * canvas.columns) + 0.5
        ray = rotate(moment.world_from_camera, ray_through(canvas, x, x * 0.0 + (row + 0.5)))
        point, blur_m = along(eye_of(moment), ray, depth), depth * (2.0 / canvas.fx)
        ripple = caustic(moment.waves, stage.caustics, stage.light, point, blur_m)
        luminance = luminance + calm * ripple
    put(cells.radiance, at, luminance)
    put(cells.nearness, at, nearness)
    put(cells.tilts, at, take(kept, at + TILT_X * size) * luminance)
    put(cells.tilts, at + size, take(kept, at + TILT_Y * size) * luminance)
