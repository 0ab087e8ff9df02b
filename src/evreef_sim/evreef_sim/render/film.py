"""From cells to gray and colour frames: exposure time, noise and gamma."""

from typing import NamedTuple

from evreef_sim.compute.maths import clamp, exp, log, mix, normal, scramble
from evreef_sim.compute.ops import (
    Array,
    Index,
    Real,
    any_of,
    floor,
    law,
    maximum,
    put,
    sqrt,
    take,
    take2,
    to_int,
    where,
)
from evreef_sim.render.canvas import Canvas, Pixels, window_of
from evreef_sim.render.labels import Elsewhen, image_motion
from evreef_sim.render.lens import Lens, on_sensor

MAX_BLUR_TAPS = 32


class Film(NamedTuple):
    gains: tuple  # For gray, red, green and blue.
    blur_share: Real  # Half the exposure, as a share of the time to the other instant.
    read_noise: Real
    photon_noise: Real
    seed: int


@law
def srgb_of(linear: Real) -> Real:
    linear = clamp(linear, 1e-9, 1.0)
    return where(linear <= 0.0031308, 12.92 * linear, 1.055 * exp(log(linear) * (1 / 2.4)) - 0.055)


@law
def collect(at: Index, pixels: Pixels, canvas: Canvas, radiance: Array, linear: Array) -> None:
    """The mean of each plane of cells over each pixel's square."""
    corner, across, down = window_of(pixels, canvas, at)
    size = canvas.columns * canvas.rows
    for plane in range(len(radiance) // size):
        total = across[0] * 0.0
        for row in range(pixels.window):
            for column in range(pixels.window):
                value = take(radiance, corner + (plane * size + row * canvas.columns + column))
                total = total + value * across[column] * down[row]
        put(linear, at + plane * len(pixels.x), total)


@law
def _between_pixels(plane: Array, start: int, lens: Lens, x: Real, y: Real) -> Real:
    x, y = clamp(x, 0.0, lens.width - 1.001), clamp(y, 0.0, lens.height - 1.001)
    index, right = start + to_int(y) * lens.width + to_int(x), x - floor(x)
    a, b = take2(plane, index), take2(plane, index + lens.width)
    return mix(mix(a[0], a[1], right), mix(b[0], b[1], right), y - floor(y))


@law
def develop(
    at: Index,
    pixels: Pixels,
    lens: Lens,
    film: Film,
    surface: Array,
    elsewhen: Elsewhen,
    linear: Array,
    out: Array,
    start: int,
) -> None:
    """Each plane as 0 to 255 in sRGB, smeared along the path of what the pixel sees."""
    size = len(pixels.x)
    x, y = on_sensor(lens, (take(pixels.x, at), take(pixels.y, at), 1.0))
    dx = dy = x * 0.0
    if film.blur_share > 0.0:
        _, dx, dy = image_motion(at, pixels, lens, surface, elsewhen)
        dx, dy = (
            clamp(2.0 * film.blur_share * dx, -1e3, 1e3),
            clamp(2.0 * film.blur_share * dy, -1e3, 1e3),
        )
    taps = clamp(floor(2.0 * sqrt(dx * dx + dy * dy)) + 2.0, 2.0, MAX_BLUR_TAPS)
    for plane in range(len(linear) // size):
        value = take(linear, at + plane * size)
        if film.blur_share > 0.0:
            value, tap = x * 0.0, 0
            while any_of(taps > tap):
                place = (tap + 0.5) / taps - 0.5
                seen = _between_pixels(linear, plane * size, lens, x + place * dx, y + place * dy)
                value, tap = value + where(taps > tap, seen / taps, 0.0), tap + 1
        value = value * film.gains[plane]
        if film.read_noise > 0.0 or film.photon_noise > 0.0:
            shot = film.photon_noise * film.photon_noise * maximum(value, 0.0)
            draw = normal(scramble(scramble(to_int(at + plane * size)) ^ film.seed))
            value = value + sqrt(film.read_noise * film.read_noise + shot) * draw
        put(out, at + (start + plane) * size, 255.0 * srgb_of(value) + 0.5)
