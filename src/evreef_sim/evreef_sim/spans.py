"""Luminance at every step from one key frame to the next."""

import itertools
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

    # Curved brightness needs a step past the later key, where the stretch may know no pose.
    beyond = int(quality.warps)
    cameras = np.concatenate([cameras, 2 * cameras[-1:] - cameras[-2]])[: len(shares) + beyond]

    fx, fy, cx, cy = studio.canvas[:4]
    intrinsics = np.array([[2 * fx, 0, 2 * cx - 2, 0], [0, 2 * fy, 2 * cy - 2, 0], [0, 0, 1, 0]])
    table = np.ones((len(cameras), warp.STEP_SIZE), np.float32)
    for start, key in zip((warp.EARLIER, warp.LATER), keys, strict=True):
        matrices = intrinsics @ key.instant.camera_from_world @ cameras
        table[:, start : start + 12] = matrices.reshape(-1, 12)
    table[: len(shares), warp.FADE] = shares
    table[:, warp.ON_ENTRIES] = 0
    is_relit = pace.relights and end_us < stretch.end_us
    table[pace.steps, warp.ON_ENTRIES] = beyond and not (is_relit or studio.camera.is_distorted)
    first = 0 if is_first else 1
    instants = studio.instants(stretch, times_us) if pace.layers or renderer.snowfall else []

    overlays = studio.pool.lend(1)
    if pace.layers:
        overlays = studio.pool.lend_planes(len(cameras), OVERLAY_PLANES * size)
        starts = np.linspace(first, len(shares), pace.layers, endpoint=False).astype(int).tolist()
        for start, stop in itertools.pairwise([*starts, len(cameras)]):
            table[start:stop, warp.LAYER] = start
            nearer = keys[start + stop > len(cameras)]
            renderer.overlays(instants, range(start, stop), quality, nearer, overlays.array)

    steps, luminance = studio.pool.holding(table), studio.pool.lend_planes(len(cameras), size)
    nearness = (
        studio.pool.lend_planes(len(cameras), size) if renderer.snowfall else studio.pool.lend(1)
    )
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
        len(cameras) - 1,
        luminance.array,
        nearness.array,
    )
    if renderer.snowfall:
        renderer.snowfall.on_steps(instants, first, luminance.array, nearness.array, gain)
    return Span(times_us, luminance)
