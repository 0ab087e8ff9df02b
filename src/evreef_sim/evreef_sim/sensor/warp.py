"""Each pixel's brightness between two key frames, and the events that it gives.

At each step a pixel's ray is carried into both keys by the camera's exact pose and the depth found
there one step earlier. The two luminances are cross-faded, and moving bodies are laid over them.
"""

from evreef_sim.compute.maths import Affine, affine_at, clamp, log, mix, transform
from evreef_sim.compute.ops import (
    Array,
    Index,
    Real,
    Vec,
    any_of,
    floor,
    law,
    maximum,
    minimum,
    take,
    take4,
    to_int,
    to_real,
    where,
)
from evreef_sim.render.canvas import Canvas, Pixels
from evreef_sim.render.layers import OVERLAY_PLANES
from evreef_sim.sensor.pixel import Circuit, Output, load_state, settled, stepped, store_state

# A row of the table of steps. The first two are matrices from the camera to each key's entries.
# OVERLAY is a fractional index into the overlays, or negative if there are none.
EARLIER, LATER, TIME_US, FADE, OVERLAY, STEP_SIZE = 0, 12, 24, 25, 26, 27


@law
def _seen_in(key: Array, canvas: Canvas, m: Affine, ray: Vec, nearness: Real) -> Vec:
    """Luminance, the nearness there as the camera has it now, and how far to trust them."""
    x, y, z = transform(m, ray, nearness)
    inverse = 1.0 / maximum(z, 1e-3)
    x, y = x * inverse, y * inverse
    right, bottom = canvas.columns - 3.01, canvas.rows - 4.01
    trust = clamp(minimum(minimum(x - 1.0, right - x), minimum(y - 2.0, bottom - y)), 1e-4, 1.0)
    x, y = clamp(x, 1.0, right), clamp(y, 2.0, bottom)
    index, across = 2 * (to_int(y) * canvas.columns + to_int(x)), x - floor(x)
    a, b = take4(key, index), take4(key, index + 2 * canvas.columns)
    luminance = mix(mix(a[0], a[2], across), mix(b[0], b[2], across), y - floor(y))
    nearest = maximum(maximum(a[1], a[3]), maximum(b[1], b[3]))
    return luminance, nearest * clamp(z, 0.1, 10.0), trust


@law
def _overlaid(overlays: Array, at: Index, size: int, slot: int, behind: Real, near: Real) -> Real:
    at = at + OVERLAY_PLANES * slot * size
    cover = take(overlays, at)
    if not any_of(cover > 0.0):
        return behind
    shows = (cover > 0.0) & (take(overlays, at + 2 * size) >= 0.98 * near)
    return where(shows, take(overlays, at + size) + (1.0 - cover) * behind, behind)


@law
def watch(
    at: Index,
    pixels: Pixels,
    canvas: Canvas,
    earlier: Array,
    later: Array,
    overlays: Array,
    steps: Array,
    step_count: int,
    is_first: bool,
    circuit: Circuit,
    old_state: Array,
    new_state: Array,
    out: Output,
) -> None:
    """Row 0 of `steps` is the earlier key's own time, which the last call has already dealt with."""
    size, address = len(pixels.x), take(pixels.address, at)
    ray = take(pixels.x, at), take(pixels.y, at), 1.0
    state = load_state(old_state, at, size)
    near_earlier = near_later = take(earlier, 2 * take(pixels.cell, at) + 1)
    for step in range(step_count + 1):
        row = step * STEP_SIZE
        a = _seen_in(earlier, canvas, affine_at(steps, row + EARLIER), ray, near_earlier)
        b = _seen_in(later, canvas, affine_at(steps, row + LATER), ray, near_later)
        near_earlier, near_later = a[1], b[1]
        fade = steps[row + FADE]
        share = fade * b[2] / (fade * b[2] + (1.0 - fade) * a[2])
        luminance = mix(a[0], b[0], share)
        if steps[row + OVERLAY] >= 0.0:
            slot, near = to_int(steps[row + OVERLAY]), mix(near_earlier, near_later, share)
            luminance = mix(
                _overlaid(overlays, at, size, slot, luminance, near),
                _overlaid(overlays, at, size, slot + 1, luminance, near),
                steps[row + OVERLAY] - to_real(slot),
            )
        brightness = log(clamp(luminance, 0.0, 1e9) + circuit.dark)
        if step > 0:
            start_us, end_us = steps[row - STEP_SIZE + TIME_US], steps[row + TIME_US]
            state = stepped(circuit, state, address, brightness, start_us, end_us, out)
        elif is_first:
            state = settled(circuit, state, address, brightness)
    store_state(new_state, at, size, state, steps[step_count * STEP_SIZE + TIME_US])
