"""One thread's buffers, and the orders in which the kernels fill them."""

from dataclasses import dataclass

import numpy as np

from evreef_sim.compute.device import Loan
from evreef_sim.compute.ops import Array
from evreef_sim.quality import Quality
from evreef_sim.render.canvas import affine, padded, reals
from evreef_sim.render.labels import SURFACE_PLANES, follow_surface, note_surface
from evreef_sim.render.layers import develop, make_key, make_overlay
from evreef_sim.render.shading import SPLIT, WHOLE, Cells, Moment, classify, shade
from evreef_sim.render.visibility import EVERYWHERE, Visibility
from evreef_sim.studio import Instant, Studio

# The planes that a frame brings back from the device. Flow and mask belong to the frame before.
DEPTH, INSTANCES, FLOW, VALID, GRAY, COLOUR = 0, 1, slice(2, 4), 4, 5, slice(6, 9)
LINEAR = (0.0, 0.0, 0.0, 0.0)  # As gains: no exposure and no gamma.


@dataclass(frozen=True, eq=False)
class Key:
    instant: Instant
    image: Loan


class Renderer:
    def __init__(self, studio: Studio, *, colour: bool) -> None:
        self._studio, self._device = studio, studio.device
        self._visibility = Visibility(studio.device, studio.geometry, studio.canvas)
        size, zeros = self._visibility.cell_count, studio.device.zeros
        channels = 4 if colour else 1
        self._cells = Cells(
            zeros(channels * size),
            zeros(size),
            zeros(size + 1, np.int32),
            zeros(size + 1, np.int32),
        )
        self._poses = zeros(16 * (1 + len(studio.cast.actors)))
        self._pixel_count = len(studio.pixels.x)
        self._planes = zeros((GRAY + channels) * self._pixel_count)

    def key(self, instant: Instant, quality: Quality, *, with_centres: bool = False) -> Key:
        """Of the still bodies alone, unless the quality renders every step in full."""
        studio = self._studio
        self._begin(instant, with_centres)
        triangles = studio.still if quality.warps else range(studio.moving.stop)
        self._draw(instant, triangles, quality, everywhere=True, with_centres=with_centres)
        columns, rows = studio.canvas.columns, studio.canvas.rows
        image = studio.pool.lend(2 * columns * rows)
        sharpening = reals(*quality.sharpening)
        self._device.each(
            make_key, columns * (rows - 5), columns, self._cells, sharpening, image.array
        )
        return Key(instant, image)

    def overlay(self, instant: Instant, quality: Quality, overlays: Array, slot: int) -> None:
        """The moving bodies alone."""
        studio, visibility = self._studio, self._visibility
        self._begin(instant, False)
        self._draw(instant, studio.moving, quality, with_background=False)
        self._device.each(
            make_overlay,
            self._pixel_count,
            studio.pixels,
            studio.canvas.columns,
            visibility.samples,
            visibility.stamp,
            self._cells,
            overlays,
            slot,
        )

    def frame(self, instant: Instant, quality: Quality, gains: tuple) -> tuple[Key, Loan]:
        """Render a key, the images and the labels, which `planes` then fetches.

        Returns the key, and the surface points that `follow` takes at the next frame.
        """
        studio, visibility, count = self._studio, self._visibility, self._pixel_count
        key = self.key(instant, quality, with_centres=True)
        if quality.warps and studio.moving:
            self._draw(instant, studio.moving, quality, with_centres=True)
        surface = studio.pool.lend(SURFACE_PLANES * count)
        self._device.each(
            note_surface,
            count,
            studio.pixels,
            studio.canvas,
            visibility.centres,
            visibility.records,
            studio.label_of_run,
            surface.array,
            self._planes,
        )
        columns = studio.canvas.columns
        self._device.each(
            develop, count, studio.pixels, columns, self._cells, reals(*gains), self._planes, GRAY
        )
        return key, surface

    def follow(self, surface: Loan, then: Instant, now: Instant) -> None:
        """Straight after `frame(now)`: the flow and mask of the frame at `then`."""
        studio = self._studio
        self._device.each(
            follow_surface,
            self._pixel_count,
            studio.pixels,
            studio.canvas,
            studio.frontier,
            surface.array,
            affine(now.camera_from_world @ then.world_from_camera),
            affine(now.camera_from_world),
            studio.geometry,
            studio.moving.start,
            self._poses,
            self._visibility.samples.nearness,
            self._planes,
        )

    def planes(self) -> np.ndarray:
        """(planes, H, W), valid until the next frame."""
        camera = self._studio.camera
        planes = self._device.download(self._planes).reshape(-1, self._pixel_count)
        return planes[:, : camera.width * camera.height].reshape(-1, camera.height, camera.width)

    def _begin(self, instant: Instant, with_centres: bool) -> None:
        if self._studio.moving:
            self._device.upload(instant.poses, self._poses)
        self._visibility.wipe(with_centres=with_centres)

    def _draw(
        self,
        instant: Instant,
        triangles: range,
        quality: Quality,
        *,
        everywhere: bool = False,
        with_background: bool = True,
        with_centres: bool = False,
    ) -> None:
        """Draw triangles over what is there, and shade what they touch or else `everywhere`."""
        studio, visibility, cells = self._studio, self._visibility, self._cells
        camera_from_world = affine(instant.camera_from_world)
        visibility.draw(triangles, self._poses, camera_from_world, with_centres=with_centres)
        count = padded(visibility.cell_count)
        self._device.each(
            classify,
            count,
            visibility.samples,
            EVERYWHERE if everywhere else visibility.stamp,
            studio.canvas.columns,
            quality.shading.split_above,
            with_background,
            cells,
            visibility.counters,
        )
        moment = Moment(affine(instant.world_from_camera), instant.hull_from_world, self._poses)
        for which, items in ((WHOLE, cells.whole), (SPLIT, cells.split)):
            self._device.each(
                shade,
                count,
                which,
                studio.stage,
                moment,
                studio.canvas,
                quality.shading.texture_filter,
                with_background,
                visibility.samples.triangles,
                visibility.records,
                items,
                visibility.counters,
                cells.radiance,
            )
