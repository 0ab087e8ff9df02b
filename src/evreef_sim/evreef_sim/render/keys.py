"""Key frames: what a pixel would see if its centre lay on any corner between samples.

Entry (j, i) is centred on (1 + j / 2, 1 + i / 2) of the canvas. It is one float: the luminance,
whose last bits give way to the nearness, so that one read brings both.
"""

from evreef_sim.compute.maths import clamp
from evreef_sim.compute.ops import (
    Array,
    Index,
    Int,
    Real,
    bits_of,
    first,
    from_bits,
    law,
    maximum,
    put,
    put_row2,
    take,
    where,
)
from evreef_sim.render.fragments import Cells

SLOPE_SHARE = 0.04  # Nearness that changes by more than this from place to place is an edge.
# Luminance keeps 10 bits of its fraction. Nearness has 9, for depths from 8 mm to 512 m.
NEARNESS_MASK, NEARNESS_SHIFT, FARTHEST = (1 << 13) - 1, 14, (127 - 9) << 23


@law
def nearness_code(nearness: Real) -> Int:
    code = (bits_of(nearness) - (FARTHEST - (1 << NEARNESS_SHIFT - 1))) >> NEARNESS_SHIFT
    return clamp(code, 0, NEARNESS_MASK)


@law
def entry_of(luminance: Real, code: Int) -> Real:
    rounded = bits_of(maximum(luminance, 1e-30)) + (NEARNESS_MASK >> 1)
    return from_bits((rounded & ~NEARNESS_MASK) | code)


@law
def luminance_of(entry: Real) -> Real:
    return from_bits(bits_of(entry) & ~NEARNESS_MASK)


@law
def nearness_of(entry: Real) -> Real:
    return from_bits(((bits_of(entry) & NEARNESS_MASK) << NEARNESS_SHIFT) + FARTHEST)


@law
def _tilt(cells: Cells, cell: Index, stride: int, measured: Real) -> tuple[Real, Real]:
    """A cell's entry of `Cells.tilts` along one axis, and its excess over its two neighbours."""
    before, after = cell + -stride, cell + stride
    own, nearness = take(cells.radiance, cell), take(cells.nearness, cell)
    a, b = take(cells.radiance, before), take(cells.radiance, after)
    step = abs(abs(take(cells.nearness, after)) - abs(take(cells.nearness, before)))
    guessed = where(step > SLOPE_SHARE * nearness, 0.0, clamp(0.125 * (b - a), -own, own))
    return where(nearness < 0.0, measured, guessed), own + own - a - b


@law
def refine(at: Index, columns: int, cells: Cells, sharpenings: tuple, sharp: Array) -> None:
    """Tilt the smooth cells as their neighbours do, and sharpen all of them.

    That offsets the blur of interpolating a key. Smooth surfaces take the first of `sharpenings`,
    and edges, which lose more, the second.
    """
    cell, size = at + columns, len(cells.nearness)
    right, across = _tilt(cells, cell, 1, take(cells.tilts, cell))
    lower, down = _tilt(cells, cell, columns, take(cells.tilts, cell + size))
    put(cells.tilts, cell, right)
    put(cells.tilts, cell + size, lower)
    own = take(cells.radiance, cell)
    sharpening = where(take(cells.nearness, cell) < 0.0, sharpenings[1], sharpenings[0])
    put(sharp, cell, maximum(own + sharpening * (across + down), 0.7 * own))


@law
def _windows(a: Real, b: Real, c: Real, tilt: Real) -> tuple[Real, Real]:
    """Means over two cells, and over as much from half a cell on. `tilt` is a's less c's."""
    return 0.5 * (a + b), 0.25 * (a + b + b + c + tilt)


@law
def _across(plane: Array, cell: Index, tilt: Real) -> tuple[Real, Real]:
    return _windows(take(plane, cell), take(plane, cell + 1), take(plane, cell + 2), tilt)


@law
def _row(sharp: Array, tilts: Array, cell: Index) -> tuple[Real, Real]:
    return _across(sharp, cell, take(tilts, cell) - take(tilts, cell + 2))


@law
def make_key(at: Index, columns: int, cells: Cells, sharp: Array, key: Array) -> None:
    """Four entries for each cell, from the 3x3 cells that start with it."""
    cell, tilts, size = at + columns, cells.tilts, len(cells.nearness)
    nearest = take(sharp, cell) * 0.0
    for row in range(3):
        for column in range(3):
            nearest = maximum(abs(take(cells.nearness, cell + (row * columns + column))), nearest)
    # An outline moves with what is in front, but a slope with its own depth.
    middle = abs(take(cells.nearness, cell + (columns + 1)))
    code = nearness_code(where(nearest > (1 + SLOPE_SHARE) * middle, nearest, middle))

    a, b = _row(sharp, tilts, cell), _row(sharp, tilts, cell + columns)
    c = _row(sharp, tilts, cell + 2 * columns)
    upper, lower = (
        _across(tilts, cell + size, 0.0),
        _across(tilts, cell + (size + 2 * columns), 0.0),
    )
    left = _windows(a[0], b[0], c[0], upper[0] - lower[0])
    right = _windows(a[1], b[1], c[1], upper[1] - lower[1])
    pair = cell + first(cell) // columns * columns
    put_row2(key, pair, (entry_of(left[0], code), entry_of(right[0], code)))
    put_row2(key, pair + columns, (entry_of(left[1], code), entry_of(right[1], code)))
