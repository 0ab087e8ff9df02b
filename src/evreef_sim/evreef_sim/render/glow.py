"""The blurred light of the surroundings, which forward scattering lays over what is seen.

It is smooth, so it is kept on a coarse grid. Each entry holds red, green, blue, and the blur's
width in entries, which grows with the number of times that light from there is scattered.
"""

import math
from typing import NamedTuple

from evreef_sim.compute.maths import along, clamp, log, mix, sin_turns
from evreef_sim.compute.ops import (
    Array,
    Index,
    Real,
    Vec,
    floor,
    law,
    minimum,
    put2,
    sqrt,
    take4,
    take8,
    to_int,
    to_real,
)
from evreef_sim.render.canvas import Canvas, padded

ENTRIES_ACROSS = 88
RADIANS_PER_SCATTERING = 0.045  # Of the phase function's core, as seen from the eye.
TAPS = 16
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
def blur_width(grid: Grid, canvas: Canvas, scatterings: Real) -> Real:
    return (
        canvas.fx / grid.cells * RADIANS_PER_SCATTERING * sqrt(clamp(scatterings, 0.0, 12.0) + 0.2)
    )


@law
def put_entry(glow: Array, at: Index, colour: Vec, width: Real) -> None:
    put2(glow, 4 * to_int(at), (colour[0], colour[1]))
    put2(glow, 4 * to_int(at) + 2, (colour[2], width))


@law
def blur(at: Index, grid: Grid, turn: Real, source: Array, target: Array) -> None:
    """Half of a Gaussian's variance, from taps on a spiral. Two passes at different turns fill in."""
    column, row = entry_of(grid, at)
    width = take4(source, 4 * to_int(at))[3]
    total = (width * 0.0, width * 0.0, width * 0.0)
    for tap in range(TAPS):
        radius, angle = width * sqrt(-log((tap + 0.5) / TAPS)), turn + tap * GOLDEN_TURN
        x = clamp(column + radius * sin_turns(angle + 0.25), 0.0, grid.columns - 1.0)
        y = clamp(row + radius * sin_turns(angle), 0.0, grid.rows - 1.0)
        entry = take4(source, 4 * (to_int(y + 0.5) * grid.columns + to_int(x + 0.5)))
        total = along(total, entry[0:3], 1 / TAPS)
    put_entry(target, at, total, width)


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
