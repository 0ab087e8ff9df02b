"""Reef fish, 1 m long: nose to +x, z down, origin mid-body. Skins are painted as side views."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from evreef_scene.meshes import merged
from evreef_scene.model import Mesh
from evreef_scenegen.grow.paint import cells, mix, texel_uvs
from evreef_scenegen.noise import noise, ramp
from evreef_scenegen.surfaces import sheet, two_sided

RINGS_X = np.array([-0.34, -0.28, -0.19, -0.08, 0.04, 0.16, 0.28, 0.38, 0.455, 0.5])
SKIN_SIZE = 256


class Species(NamedTuple):
    depths: tuple[float, ...]  # Half the body's height at each ring, from tail to nose.
    thickness: float  # Width over height.
    fin: float  # Height of the dorsal fin.
    tail: float  # Half the tail's span.
    fork: float
    paint: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]  # From x, z and `rise`.


def _band(value: np.ndarray, centre: float, half: float) -> np.ndarray:
    return ramp(np.abs(value - centre), half + 0.006, half - 0.006)


def _sergeant(x: np.ndarray, z: np.ndarray, rise: np.ndarray) -> np.ndarray:
    skin = mix("#dfeaee", "#ecd63c", ramp(rise, 0.0, 0.7) * ramp(x, 0.36, 0.25))
    bars = sum(
        _band(x, centre, 0.021 + 0.008 * rise.clip(-2, 1))
        for centre in np.arange(-0.25, 0.3, 0.125)
    )
    skin = mix(skin, "#14181f", np.clip(bars, 0, 1) * ramp(rise, -0.95, -0.6))
    return mix(skin, "#566572", np.maximum(ramp(np.abs(rise), 0.95, 1.2), ramp(x, -0.3, -0.38)))


def _tang(x: np.ndarray, z: np.ndarray, rise: np.ndarray) -> np.ndarray:
    skin = mix("#2a5ce8", "#58a0ff", ramp(rise, 0.2, -0.9))
    palette = _band(rise, 0.4, 0.36 * ramp(x, 0.44, 0.1)) * ramp(
        np.hypot(x - 0.03, 2.4 * (z + 0.085)), 0.1, 0.115
    )
    skin = mix(skin, "#0d1230", np.maximum(palette, ramp(np.abs(rise), 1.2, 1.3)))
    return mix(skin, "#ffdf24", ramp(np.abs(z) + 0.55 * (x + 0.2), 0.005, -0.005))


def _butterfly(x: np.ndarray, z: np.ndarray, rise: np.ndarray) -> np.ndarray:
    skin = mix("#f7f5ea", "#ffcf1f", ramp(x + 0.35 * z, 0.02, -0.14))
    chevrons = ramp(np.sin(75 * (x + np.abs(z + 0.04))), 0.4, 0.8) * ramp(x, -0.2, -0.05)
    skin = mix(skin, "#4a4640", 0.8 * chevrons * ramp(x, 0.3, 0.24))
    eyespot = _band(np.hypot(x + 0.17, z + 0.13), 0, 0.042)
    return mix(skin, "#121212", np.maximum(_band(x + 0.6 * z * z, 0.385, 0.03), eyespot))


def _snapper(x: np.ndarray, z: np.ndarray, rise: np.ndarray) -> np.ndarray:
    skin = mix("#f5f1e4", "#f7d027", np.maximum(ramp(rise, -0.7, -0.3), ramp(rise, -1.0, -1.1)))
    wave = np.cos(2 * np.pi * (rise - 0.1) / 0.42)
    flank = _band(rise, 0.3, 0.62) * ramp(x, -0.3, -0.22)
    skin = mix(skin, "#27406e", ramp(wave, -0.1, 0.2) * flank)
    return mix(skin, "#8fd4ff", ramp(wave, 0.55, 0.8) * flank)


SPECIES = {
    "sergeant": Species(
        (0.035, 0.055, 0.125, 0.18, 0.205, 0.2, 0.17, 0.12, 0.06, 0),
        0.36,
        0.085,
        0.17,
        0.1,
        _sergeant,
    ),
    "tang": Species(
        (0.03, 0.05, 0.125, 0.175, 0.2, 0.205, 0.19, 0.145, 0.075, 0),
        0.28,
        0.065,
        0.15,
        0.04,
        _tang,
    ),
    "butterfly": Species(
        (0.035, 0.09, 0.2, 0.25, 0.265, 0.245, 0.19, 0.105, 0.035, 0),
        0.24,
        0.075,
        0.11,
        0.0,
        _butterfly,
    ),
    "snapper": Species(
        (0.035, 0.045, 0.08, 0.115, 0.14, 0.145, 0.13, 0.095, 0.048, 0),
        0.48,
        0.06,
        0.14,
        0.08,
        _snapper,
    ),
}


def _surface(x: np.ndarray, y: np.ndarray | float, z: np.ndarray) -> Mesh:
    points = np.stack(np.broadcast_arrays(x, y, z), axis=-1)
    return sheet(points, 0.5 + 0.98 * points[..., 0], 0.5 - points[..., 2])


def fish_mesh(species: Species) -> Mesh:
    depths = np.array(species.depths)
    # A ring of no size in front of the first closes the body at the tail.
    x, half = np.r_[-0.38, RINGS_X][:, None], np.r_[0, depths][:, None]
    angle = np.linspace(0, 2 * np.pi, 9)
    body = _surface(x, species.thickness * half * np.sin(angle), -half * np.cos(angle))

    def ridge(rings: slice, heights: list[float], side: int) -> Mesh:
        edge = np.array([depths[rings] - 0.01, depths[rings] + species.fin * np.array(heights)])
        return _surface(RINGS_X[rings] - np.array([[0], [0.04]]), 0.0, side * edge)

    span = np.array([-1.0, 0.0, 1.0])
    tail_x = np.array([[-0.32] * 3, [-0.39] * 3, -0.5 + species.fork * (1 - np.abs(span))])
    fins = [
        _surface(tail_x, 0.0, np.array([[0.035], [0.6 * species.tail], [species.tail]]) * span),
        ridge(slice(1, 7), [0.3, 1.2, 1, 0.9, 0.8, 0], -1),
        ridge(slice(1, 5), [0.3, 1.1, 0.8, 0], 1),
    ]
    flank = species.thickness * depths[6] * 0.85
    for side in (-1, 1):
        fin_x, fin_z = (
            np.array([[0.27, 0.25], [0.12, 0.15]]),
            np.array([[0.02, 0.05], [0.03, 0.11]]),
        )
        fins.append(_surface(fin_x, side * (flank + np.array([[0], [0.08]])), fin_z))
    return merged([body, two_sided(merged(fins))])


def fish_skin(rng: np.random.Generator, species: Species) -> np.ndarray:
    u, v = texel_uvs(SKIN_SIZE)
    x, z = (u - 0.5) / 0.98, 0.5 - v
    rise = -z / np.maximum(np.interp(x, RINGS_X, species.depths), 0.02)  # 1 on the back.
    fins = np.maximum(ramp(np.abs(rise), 0.98, 1.05), ramp(x, -0.32, -0.36))
    rays = np.where(x < -0.33, np.sin(30 * np.arctan2(z, -0.25 - x)), np.sin(170 * x + 60 * abs(z)))
    scales = 0.9 + 0.12 * cells(rng, SKIN_SIZE, 44) + 0.015 * noise(rng, SKIN_SIZE, 6, 30)
    shade = fins * (0.88 + 0.12 * rays) + (1 - fins) * scales
    shade *= 1 - 0.3 * _band(np.hypot(x - 0.42, z), 0.14, 0.003) * (1 - fins)  # The gill cover.
    skin = species.paint(x, z, rise) * shade[..., None]
    eye = np.hypot(x - 0.385, z + 0.3 * species.depths[7])
    return mix(mix(skin, "#d9d2a8", _band(eye, 0, 0.029)), "#050505", _band(eye, 0, 0.019))
