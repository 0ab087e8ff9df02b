"""Metering: one exposure and white balance, set from the first frame and then held."""

import numpy as np

from evreef_sim.quality import QUALITIES
from evreef_sim.render.canvas import reals
from evreef_sim.render.film import Film
from evreef_sim.renderer import DEPTH, Renderer
from evreef_sim.studio import Instant

MID_GRAY = 0.18
MAX_BALANCE = 8.0  # As in a real camera, red that the water took cannot all be brought back.


def meter(renderer: Renderer, instant: Instant) -> tuple[np.ndarray, Film]:
    """The (H, W) luminance at reference quality, and a film without blur or noise that suits it."""
    renderer.frame(instant, QUALITIES["reference"])
    images, seen = renderer.radiance(), renderer.planes()[DEPTH] > 0
    radiance = images[:, seen] if seen.mean() > 0.05 else images.reshape(-1, seen.size)
    means = np.maximum(radiance.mean(axis=1, dtype=np.float64), 1e-12)
    gain = min(MID_GRAY / means[0], 1 / max(float(np.quantile(radiance[0], 0.99)), 1e-12))
    # Part of the way to a gray world, so that the water keeps some of its colour.
    balance = np.clip((means[0] / means[1:]) ** 0.8, 1 / MAX_BALANCE, MAX_BALANCE)
    zero = np.float32(0)
    return images[0].copy(), Film(reals(gain, *np.resize(gain * balance, 3)), zero, zero, zero, 0)
