"""Drawing marine snow on frames and on the event pixels' luminance."""

from collections.abc import Sequence

import numpy as np

from evreef_sim.compute.ops import Array
from evreef_sim.render import snow
from evreef_sim.render.lamps import Lamps
from evreef_sim.studio import Instant, Studio


class Snowfall:
    """One thread's buffers."""

    def __init__(self, studio: Studio) -> None:
        self._studio, self._device = studio, studio.device
        self._counter = studio.device.zeros(1, np.int32)
        self._sums = studio.device.zeros(1, np.int32)

    def on_frame(
        self,
        instant: Instant,
        radiance: Array,
        nearness: Array,
        channels: int,
        gain: float,
        planes: Array,
    ) -> None:
        """Also marks the snow in the instance labels among `planes`."""
        target = self._target(radiance, nearness, channels, gain)
        self._draw([instant], 0, target, planes, self._studio.snow_label)

    def on_steps(
        self,
        instants: Sequence[Instant],
        first: int,
        luminance: Array,
        nearness: Array,
        gain: float,
    ) -> None:
        """On one plane for each instant, from `first` on."""
        self._draw(instants, first, self._target(luminance, nearness, 1, gain), nearness, 0)

    def _target(self, radiance: Array, nearness: Array, channels: int, gain: float) -> snow.Target:
        if len(self._sums) < len(radiance):
            self._sums = self._device.zeros(len(radiance), np.int32)
        size = len(self._studio.pixels.x)
        return snow.Target(radiance, nearness, self._sums, size, channels, np.float32(gain))

    def _draw(
        self,
        instants: Sequence[Instant],
        first: int,
        target: snow.Target,
        labels: Array,
        label: int,
    ) -> None:
        studio, each, specks = self._studio, self._device.each, self._studio.specks
        cameras = np.array([instant.world_from_camera for instant in instants])
        t_s = np.array([instant.t_s for instant in instants])
        views = studio.pool.holding(snow.view_rows(cameras, t_s, studio.conditions.current_m_s))
        rows = studio.pool.holding(np.array([instant.lamps for instant in instants]))
        speck_count = len(specks) // snow.PLANES
        count = speck_count * (len(instants) - first)
        spots = studio.pool.lend_planes(len(instants) + 1, speck_count * snow.SPOT_SIZE)
        self._device.upload(np.zeros(1, np.int32), self._counter)
        light, listed = (
            (studio.stage.light, Lamps(rows.array, 0, len(studio.lamps))),
            (spots.array, self._counter),
        )
        each(snow.find_spots, count, specks, views.array, first, studio.lens, *light, *listed)
        each(snow.draw_spots, 16 * count, *listed, studio.lens, target, labels, label)
        each(snow.merge_spots, len(instants) * target.channels * target.size, target)
