"""The blurred light of the surroundings, which forward scattering lays over what is seen.

It is smooth, so it is kept on a coarse grid. An entry holds red, green and blue at the eye, each
times the share of them that was scattered, and that share. The blur grows with it.
"""

import math
from typing import NamedTuple

from evreef_sim.compute.maths import along, clamp, log, mix, scaled, sin_turns
from evreef_sim.compute.ops import (
    Array,
    Index,
    Real,
    Vec,
    floor,
    law,
    maximum,
    minimum,
    put2,
    sqrt,
    take,
    take4,
    take8,
    to_int,
    to_real,
)
from evreef_sim.render.canvas import Canvas, padded

ENTRIES_ACROSS = 88
RADIANS_PER_SCATTERING = 0.045  # Of the phase function's core, as seen from the eye.
TAPS = 16
RADII = tuple(math.sqrt(-math.log((tap + 0.5) / TAPS)) for tap in range(TAPS))
GOLDEN_TURN = (3 - math.sqrt(5)) / 2


class Grid(NamedTuple):
    cells: int  # To an entry, each way.
    columns: int
    rows: int
    count: int  # Padded to whole runs.


def grid_for(canvas: Canvas) -> Grid:
    cells = max(round(canvas.columns / ENTRIES_ACROSS), 2)
    columns, rows = max(canvas.columns // cells, 2), max(canvas.rows // cells, 2)
    return Grid(cells, columns, rows, padded(columns * rows))


@law
def entry_of(grid: Grid, at: Index) -> tuple[Real, Real]:
    index = to_real(minimum(at, grid.columns * grid.rows - 1))
    row = floor((index + 0.5) / grid.columns)
    return index - row * grid.columns, row


@law
def put_entry(glow: Array, at: Index, colour: Vec, share: Real) -> None:
    put2(glow, 4 * to_int(at), (colour[0], colour[1]))
    put2(glow, 4 * to_int(at) + 2, (colour[2], share))


@law
def blur(at: Index, grid: Grid, focal: Real, is_last: bool, source: Array, target: Array) -> None:
    """Half of a Gaussian's variance, from taps on a spiral. The second pass fills in between.

    It also divides by the share, which leaves the mean colour of the scattered light.
    """
    column, row = entry_of(grid, at)
    scatterings = -log(clamp(1.0 - take(source, 4 * to_int(at) + 3), 1e-3, 1.0))
    width = focal / grid.cells * RADIANS_PER_SCATTERING * sqrt(maximum(scatterings, 0.0) + 0.2)
    total, share = (width * 0.0, width * 0.0, width * 0.0), width * 0.0
    for tap in range(TAPS):
        radius, angle = width * RADII[tap], tap * GOLDEN_TURN + 0.45 * is_last
        x = clamp(column + radius * sin_turns(angle + 0.25), 0.0, grid.columns - 1.0)
        y = clamp(row + radius * sin_turns(angle), 0.0, grid.rows - 1.0)
        entry = take4(source, 4 * (to_int(y + 0.5) * grid.columns + to_int(x + 0.5)))
        total, share = along(total, entry[0:3], 1 / TAPS), share + entry[3] * (1 / TAPS)
    if is_last:
        total = scaled(total, 1.0 / maximum(share, 1e-6))
    put_entry(target, at, total, share)


@law
def glow_at(grid: Grid, glow: Array, x: Real, y: Real) -> Vec:
    """At a point of the canvas."""
    x = clamp(x * (1.0 / grid.cells) - 0.5, 0.0, grid.columns - 1.001)
    y = clamp(y * (1.0 / grid.cells) - 0.5, 0.0, grid.rows - 1.001)
    index, right, down = 4 * (to_int(y) * grid.columns + to_int(x)), x - floor(x), y - floor(y)
    a, b = take8(glow, index), take8(glow, index + 4 * grid.columns)
    return (
        mix(mix(a[0], a[4], right), mix(b[0], b[4], right), down),
        mix(mix(a[1], a[5], right), mix(b[1], b[5], right), down),
        mix(mix(a[2], a[6], right), mix(b[2], b[6], right), down),
    )
