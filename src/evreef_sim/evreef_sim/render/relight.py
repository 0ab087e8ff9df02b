"""The cells of a frame under the caustics of another time.

Caustics change much faster than the view does, and only they need working out again.
"""

from evreef_sim.compute.maths import along
from evreef_sim.compute.ops import (
    Array,
    Index,
    Real,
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
from evreef_sim.render.canvas import Canvas
from evreef_sim.render.fragments import Cells
from evreef_sim.render.surfaces import Moment, Stage, eye_of, ray_at
from evreef_sim.render.waves import caustic

# Planes of what is kept of the cells. Tilts are shares of the luminance.
STEADY, CALM_SUN, RANGE, NEARNESS, TILT_X, TILT_Y, KEPT_PLANES = range(7)


@law
def _sunlit(
    at: Index, stage: Stage, moment: Moment, canvas: Canvas, calm: Real, range_m: Real
) -> Real:
    """A cell's luminance from the sun, by the caustic at the middle of what the sun lights."""
    if not any_of(calm > 0.0):
        return calm
    row = first(at) // canvas.columns
    x = to_real(to_int(at) - row * canvas.columns) + 0.5
    direction, stretch = ray_at(moment, canvas, x, x * 0.0 + (row + 0.5))
    point, blur_m = along(eye_of(moment), direction, range_m), 2.0 * range_m / (stretch * canvas.fx)
    return calm * caustic(moment.waves, stage.caustics, stage.light, point, blur_m)


@law
def keep(
    at: Index, stage: Stage, moment: Moment, canvas: Canvas, cells: Cells, kept: Array
) -> None:
    size, luminance = len(cells.nearness), take(cells.radiance, at)
    calm, weighted = take2(cells.sunlit, 2 * to_int(at))
    range_m, inverse = weighted / maximum(calm, 1e-30), 1.0 / maximum(luminance, 1e-30)
    put(kept, at + STEADY * size, luminance - _sunlit(at, stage, moment, canvas, calm, range_m))
    put(kept, at + CALM_SUN * size, calm)
    put(kept, at + RANGE * size, range_m)
    put(kept, at + NEARNESS * size, take(cells.nearness, at))
    put(kept, at + TILT_X * size, take(cells.tilts, at) * inverse)
    put(kept, at + TILT_Y * size, take(cells.tilts, at + size) * inverse)


@law
def relight(
    at: Index, stage: Stage, moment: Moment, canvas: Canvas, kept: Array, cells: Cells
) -> None:
    """`moment` has the frame's camera and the other time's waves."""
    size = len(cells.nearness)
    calm, range_m = take(kept, at + CALM_SUN * size), take(kept, at + RANGE * size)
    sunlit = _sunlit(at, stage, moment, canvas, calm, range_m)
    luminance = maximum(take(kept, at + STEADY * size) + sunlit, 0.5 * sunlit)
    put(cells.radiance, at, luminance)
    put(cells.nearness, at, take(kept, at + NEARNESS * size))
    put(cells.tilts, at, take(kept, at + TILT_X * size) * luminance)
    put(cells.tilts, at + size, take(kept, at + TILT_Y * size) * luminance)
