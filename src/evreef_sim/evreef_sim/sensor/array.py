"""The array of event pixels: its settings, its state on the device, and its sorted output."""

from dataclasses import dataclass
from typing import Annotated

import msgspec
import numpy as np

from evreef_data.config import Config, NonNegative
from evreef_data.errors import InputError
from evreef_data.events import Events
from evreef_sim.compute.device import Loan
from evreef_sim.render.canvas import reals
from evreef_sim.renderer import Key
from evreef_sim.sensor import warp
from evreef_sim.sensor.pixel import MIN_THRESHOLD, STATE_PLANES, Circuit, Output
from evreef_sim.studio import Studio

Threshold = Annotated[float, msgspec.Meta(ge=MIN_THRESHOLD, le=10)]

DARK = 2e-4  # As a share of the luminance that the gray frames show as white.
MAX_EVENTS_AT_ONCE = 1 << 26


class PixelConfig(Config, frozen=True, kw_only=True):
    threshold_on: Threshold = 0.28
    threshold_off: Threshold = 0.28
    sigma_on: NonNegative = 0.0
    sigma_off: NonNegative = 0.0
    refractory_ns: NonNegative = 200.0


@dataclass(frozen=True, kw_only=True, eq=False)
class Span:
    """What the pixels see from the last key up to `key`."""

    key: Key
    step_times_us: np.ndarray  # From the last key's time to this one's, both included.
    cameras: np.ndarray  # world_from_camera at those times.
    overlays: Loan | None = None
    overlay_steps: int = 0  # The overlays are one more, evenly spaced in time.


def sorted_events(packed: np.ndarray, start_us: int) -> Events:
    """By time, then row, column and polarity, so that the order of emission never shows."""
    packed.sort()
    address, t_us = packed.view(np.int32).reshape(-1, 2).T
    return Events(
        (address >> 1).astype(np.uint16),
        (address >> 17).astype(np.uint16),
        np.add(t_us, start_us, dtype=np.int64),
        (address & 1).astype(np.bool_),
    )


class PixelArray:
    def __init__(
        self,
        studio: Studio,
        config: PixelConfig,
        key: Key,
        luminance: np.ndarray,
        gain: float,
        seed: int,
    ) -> None:
        """Starts at `key`, with levels from the (H, W) `luminance`."""
        self._studio, self._device, self._key = studio, studio.device, key
        self._size = len(studio.pixels.x)
        thresholds = config.threshold_on, config.threshold_off, config.sigma_on, config.sigma_off
        self._circuit = Circuit(
            *reals(*thresholds, config.refractory_ns / 1000, DARK / gain),  # type: ignore[call-arg]
            int(np.random.default_rng([seed, 0xE7]).integers(2**31)),
        )
        state = np.zeros(STATE_PLANES * self._size, np.float32)
        state[: luminance.size] = np.log(luminance.ravel() + self._circuit.dark)
        self._states = self._device.upload(state), self._device.zeros(len(state))
        self._is_first = True
        self._events = self._device.zeros(4 * self._size, np.int32)
        self._count = self._device.zeros(1, np.int32)
        fx, fy, cx, cy = studio.canvas[:4]
        self._intrinsics = np.array([[fx, 0, cx - 1, 0], [0, fy, cy - 1, 0], [0, 0, 1, 0]])

    def watch(self, span: Span) -> np.ndarray:
        """Advance to the span's key. Returns what `sorted_events` takes, timed from the last key."""
        table = self._steps(span)
        steps = self._studio.pool.lend(1 << table.size.bit_length())
        self._device.upload(table, steps.array)
        duration_us = round(span.step_times_us[-1] - span.step_times_us[0])
        while True:
            self._device.upload(np.zeros(1, np.int32), self._count)
            self._device.each(
                warp.watch,
                self._size,
                self._studio.pixels,
                self._studio.canvas,
                self._key.image.array,
                span.key.image.array,
                (span.overlays or steps).array,
                steps.array,
                len(table) - 1,
                self._is_first,
                self._circuit,
                *self._states,
                Output(self._events, self._count, duration_us - 1),
            )
            count = int(self._device.download(self._count)[0])
            if not 0 <= count <= MAX_EVENTS_AT_ONCE:
                raise InputError(
                    f"more than the limit of {MAX_EVENTS_AT_ONCE} events in {duration_us} us: "
                    "raise the thresholds"
                )
            if 2 * count < len(self._events):
                break
            self._events = self._device.zeros(4 * count, np.int32)  # The old state is still whole.
        self._states, self._key, self._is_first = self._states[::-1], span.key, False
        return self._device.download(self._events, 2 * count).view(np.int64).copy()

    def _steps(self, span: Span) -> np.ndarray:
        times = span.step_times_us - span.step_times_us[0]
        table = np.empty((len(times), warp.STEP_SIZE), np.float32)
        for start, key in ((warp.EARLIER, self._key), (warp.LATER, span.key)):
            matrices = self._intrinsics @ key.instant.camera_from_world @ span.cameras
            table[:, start : start + 12] = matrices.reshape(-1, 12)
        table[:, warp.TIME_US], table[:, warp.FADE] = times, times / times[-1]
        table[:, warp.OVERLAY] = times / times[-1] * span.overlay_steps * (1 - 1e-6)
        if not span.overlays:
            table[:, warp.OVERLAY] = -1
        return table
