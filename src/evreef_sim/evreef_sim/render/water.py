"""Daylight in water: how it fades with depth and range, and what the water itself sends back.

Most scattering barely turns a ray, so light is lost from a wide scene at the rate
a + b (1 - g^2), as in the delta-Eddington approximation, while detail is lost at a + b. The
difference arrives as a featureless glow. Radiances are such that white under irradiance pi gives 1.
"""

import math
from typing import NamedTuple

import numpy as np

from evreef_scene.model import Sun
from evreef_sim.compute.maths import clamp, dot, exp
from evreef_sim.compute.ops import Real, Vec, law, maximum, sqrt, where
from evreef_sim.render.canvas import reals

# Absorption, then scattering, of red, green and blue per metre: the tables that Stonefish uses.
JERLOV = {
    "I": ((0.460, 0.062, 0.018), (0.001, 0.002, 0.004)),
    "IA": ((0.461, 0.062, 0.022), (0.002, 0.004, 0.007)),
    "IB": ((0.461, 0.062, 0.024), (0.043, 0.054, 0.070)),
    "II": ((0.462, 0.062, 0.025), (0.250, 0.358, 0.524)),
    "III": ((0.465, 0.065, 0.041), (0.683, 0.980, 1.433)),
    "1C": ((0.480, 0.076, 0.120), (0.254, 0.365, 0.534)),
    "3C": ((0.484, 0.082, 0.182), (0.741, 1.060, 1.559)),
    "5C": ((0.520, 0.117, 0.347), (0.928, 1.330, 1.942)),
    "7C": ((0.578, 0.195, 0.620), (1.639, 2.350, 3.427)),
    "9C": ((0.621, 0.348, 1.055), (2.172, 3.120, 4.561)),
}
ASYMMETRY = 0.92  # g of the Henyey-Greenstein phase function.
REFRACTIVE_INDEX = 1.333
SUN = 0.8  # On a surface that faces it.
SKY = 0.3  # On a level surface.
BOUNCE = 0.25  # The share of sky light that comes from below.
SCENE_ALBEDO = 0.25  # Of the surroundings, whose blurred light is the glow.


class Channel(NamedTuple):
    """One colour's coefficients, per metre."""

    detail_loss: Real
    light_loss: Real
    depth_loss: Real
    scattering: Real


class Daylight(NamedTuple):
    to_sun: Vec  # After refraction.
    sun: Real
    red: Channel
    green: Channel
    blue: Channel


def jerlov_coefficients(jerlov: float) -> np.ndarray:
    """(2, 3) absorption and scattering for Stonefish's scale, from 0 (type I) to 1 (type 9C)."""
    table = np.array(list(JERLOV.values())).reshape(len(JERLOV), 6)
    scale = np.linspace(0, 1, len(JERLOV))
    return np.array([np.interp(jerlov, scale, column) for column in table.T]).reshape(2, 3)


def daylight(sun: Sun, coefficients: np.ndarray | None) -> Daylight:
    azimuth, elevation = math.radians(sun.azimuth_deg), math.radians(sun.elevation_deg)
    level = math.cos(elevation) / (1.0 if coefficients is None else REFRACTIVE_INDEX)
    upward = math.sqrt(max(1 - level * level, 1e-4))
    absorption, scattering = np.zeros((2, 3)) if coefficients is None else coefficients
    light_loss = absorption + scattering * (1 - ASYMMETRY**2)
    depth_loss = (absorption + scattering * (1 - ASYMMETRY) / 2) / upward
    columns = np.array([absorption + scattering, light_loss, depth_loss, scattering], np.float32).T
    x, y, z, strength = reals(
        level * math.cos(azimuth),
        level * math.sin(azimuth),
        -upward,
        SUN * float(np.clip(sun.elevation_deg / 10, 0, 1)),
    )
    return Daylight((x, y, z), strength, *(Channel(*column) for column in columns))


class Path(NamedTuple):
    """The part of a ray that lies under water."""

    length_m: Real
    eye_depth_m: Real
    end_depth_m: Real
    descent: Real  # Depth gained per metre.
    scattered: Real  # Radiance turned towards the eye per unit of scattering, at the surface.


@law
def path_of(light: Daylight, eye_z: Real, direction: Vec, range_m: Real) -> Path:
    end_z = eye_z + direction[2] * range_m
    eye_depth, end_depth = maximum(eye_z, 0.0), maximum(end_z, 0.0)
    wet = abs(end_depth - eye_depth) / maximum(abs(direction[2]), 1e-6)
    length = where((eye_z > 0.0) & (end_z > 0.0), range_m, wet)
    # The peak of the phase function is light that `light_loss` never took away.
    cosine = clamp(dot(direction, light.to_sun), -1.0, 0.8)
    spread = 1.0 + ASYMMETRY**2 - 2.0 * ASYMMETRY * cosine
    phase = (1 - ASYMMETRY**2) / 4 / (spread * sqrt(spread))
    diffuse = (1 - ASYMMETRY**2) * (0.5 * SKY + 0.5 * SCENE_ALBEDO * light.sun)
    return Path(length, eye_depth, end_depth, direction[2], light.sun * phase + diffuse)


@law
def through_water(channel: Channel, path: Path, radiance: Real, surroundings: Real) -> Real:
    """What reaches the eye of a `radiance` that was lit as if at the surface."""
    dimming = channel.depth_loss * path.end_depth_m
    sharp = exp(-(dimming + channel.detail_loss * path.length_m))
    total = exp(-(dimming + channel.light_loss * path.length_m))
    at_eye = exp(-channel.depth_loss * path.eye_depth_m)
    rate = channel.light_loss + channel.depth_loss * path.descent
    gentle = abs(rate * path.length_m) < 0.02  # Where the integral's closed form would cancel.
    lit_length = where(
        gentle, 0.5 * (at_eye + total) * path.length_m, (at_eye - total) / where(gentle, 1.0, rate)
    )
    backscatter = channel.scattering * path.scattered * lit_length
    return radiance * sharp + surroundings * (total - sharp) + backscatter
