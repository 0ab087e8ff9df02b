"""Luminance at every step from one key frame to the next."""

from dataclasses import dataclass

import numpy as np

from evreef_data.events import US_PER_S
from evreef_sim.cast import Stretch
from evreef_sim.compute.device import Loan
from evreef_sim.pacing import Pace
from evreef_sim.quality import Quality
from evreef_sim.render.layers import OVERLAY_PLANES
from evreef_sim.renderer import Key, Renderer
from evreef_sim.sensor import warp
from evreef_sim.studio import Studio


@dataclass(frozen=True, eq=False)
class Span:
    times_us: np.ndarray  # From one key's time to the next's, both included.
    luminance: Loan  # A plane for each; the first is filled only in the first span.


def span_between(
    studio: Studio,
    renderer: Renderer,
    quality: Quality,
    stretch: Stretch,
    pace: Pace,
    keys: tuple[Key, Key],
    gain: float,
    is_first: bool,
) -> Span:
    start_us, end_us = (key.instant.t_us for key in keys)
    shares = np.arange(pace.steps + 1) / pace.steps
    times_us, size = start_us + (end_us - start_us) * shares, len(studio.pixels.x)
    cameras = stretch.camera.matrices(times_us / US_PER_S)
    cameras[:, :3, 3] -= studio.origin

    fx, fy, cx, cy = studio.canvas[:4]
    intrinsics = np.array([[fx, 0, cx - 1, 0], [0, fy, cy - 1, 0], [0, 0, 1, 0]])
    table = np.empty((len(shares), warp.STEP_SIZE), np.float32)
    for start, key in zip((warp.EARLIER, warp.LATER), keys, strict=True):
        matrices = intrinsics @ key.instant.camera_from_world @ cameras
        table[:, start : start + 12] = matrices.reshape(-1, 12)
    table[:, warp.FADE] = shares
    table[:, warp.OVERLAY] = shares * pace.overlay_steps * (1 - 1e-6) if pace.overlay_steps else -1
    steps = overlays = studio.pool.holding(table)

    if pace.overlay_steps:
        overlays = studio.pool.lend_planes(pace.overlay_steps + 1, OVERLAY_PLANES * size)
        instants = studio.instants(stretch, np.linspace(start_us, end_us, pace.overlay_steps + 1))
        for slot, instant in enumerate(instants):
            renderer.overlay(
                instant, quality, keys[2 * slot > pace.overlay_steps], overlays.array, slot
            )

    luminance = studio.pool.lend_planes(len(shares), size)
    nearness = (
        studio.pool.lend_planes(len(shares), size) if renderer.snowfall else studio.pool.lend(1)
    )
    first = 0 if is_first else 1
    studio.device.each(
        warp.warp,
        size,
        studio.pixels,
        studio.canvas,
        keys[0].image.array,
        keys[1].image.array,
        overlays.array,
        steps.array,
        first,
        pace.steps,
        luminance.array,
        nearness.array,
    )
    if renderer.snowfall:
        instants = studio.instants(stretch, times_us)
        renderer.snowfall.on_steps(instants, first, luminance.array, nearness.array, gain)
    return Span(times_us, luminance)
