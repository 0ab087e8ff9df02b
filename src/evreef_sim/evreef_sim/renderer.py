"""One thread's buffers, and the orders in which the kernels fill them."""

from dataclasses import dataclass, replace

import numpy as np

from evreef_sim.compute.device import Loan
from evreef_sim.compute.ops import SPARE, Array
from evreef_sim.quality import QUALITIES, Quality
from evreef_sim.render import glow
from evreef_sim.render.canvas import affine, reals
from evreef_sim.render.film import Film, collect, develop
from evreef_sim.render.fragments import (
    CELLS,
    PAIRS,
    PIXELS,
    SPLIT,
    Cells,
    Rule,
    Shading,
    classify,
)
from evreef_sim.render.keys import make_key, refine
from evreef_sim.render.labels import SURFACE_PLANES, Elsewhen, follow_surface, note_surface
from evreef_sim.render.lamps import LAMP_SIZE, Lamps
from evreef_sim.render.layers import Layer, Passage, find_motions, make_layer, make_overlays
from evreef_sim.render.relight import KEPT_PLANES, keep, relight
from evreef_sim.render.shading import sample_glow, shade
from evreef_sim.render.surfaces import Moment
from evreef_sim.render.visibility import EVERYWHERE, Visibility
from evreef_sim.snowfall import Snowfall
from evreef_sim.studio import Instant, Studio

# The planes that a frame brings back from the device. Flow and mask belong to the frame before.
DEPTH, INSTANCES, FLOW, VALID, GRAY, COLOUR = 0, 1, slice(2, 4), 4, 5, slice(6, 9)
GLOW_FILTER = QUALITIES["reference"].shading.filters[0]


@dataclass(frozen=True, eq=False)
class Key:
    instant: Instant
    image: Loan
    glow: Loan
    kept: Loan | None = None  # With caustics, what `relit` needs of a frame.


class Renderer:
    def __init__(self, studio: Studio, *, colour: bool) -> None:
        self._studio, self._device = studio, studio.device
        self._visibility = Visibility(studio.device, studio.geometry, studio.canvas, studio.offsets)
        size, zeros = self._visibility.cell_count, studio.device.zeros
        self._channels, self._pixel_count = 4 if colour else 1, len(studio.pixels.x)
        lists = (zeros(count + SPARE, np.int32) for count in (size // 4, size, size, size))
        sunlit = zeros(2 * size if studio.sea else 1)
        self._cells = Cells(
            zeros(self._channels * size), zeros(size), zeros(2 * size), sunlit, *lists
        )
        self._sharp = zeros(size)
        if studio.moving:
            tiles = zeros(size // 256 + studio.canvas.columns, np.int32)
            planes = zeros(4 * size + SPARE), zeros(size + SPARE)
            motions = zeros(2 * len(studio.moving))
            self._layer = Layer(*planes, tiles, motions, studio.moving.start, 0)
        self._poses, self._other_poses = (zeros(16 * (1 + len(studio.cast.actors))) for _ in "ab")
        self._waves = zeros(studio.sea.waves(0).size if studio.sea else 1)
        self._lamps = Lamps(zeros(LAMP_SIZE * len(studio.lamps) or 1), 0, len(studio.lamps))
        self._half_blurred = zeros(4 * studio.stage.grid.size)
        self._blur_weights = studio.device.upload(
            glow.blur_weights(studio.stage.grid, studio.canvas)
        )
        self._linear = zeros(self._channels * self._pixel_count)
        self._planes = zeros((GRAY + self._channels) * self._pixel_count)
        self.snowfall = Snowfall(studio) if studio.specks is not None else None

    def key(self, instant: Instant, quality: Quality, *, with_centres: bool = False) -> Key:
        """Of the still bodies alone, unless the quality renders every step in full."""
        studio = self._studio
        moment = self._begin(instant, with_centres)
        self._draw(
            instant, studio.still if quality.warps else range(studio.moving.stop), with_centres
        )
        around = self._glow(moment)
        self._shade(moment, quality.shading, around, EVERYWHERE, with_background=True)
        return Key(instant, self._image(quality), around)

    def relit(self, frame: Key, t_us: int, quality: Quality) -> Key:
        """A frame's key, from its own place but under the caustics of another time."""
        assert frame.kept
        instant, count = replace(frame.instant, t_us=t_us), self._visibility.cell_count // 4
        view = self._view(self._upload(instant))
        self._device.each(relight, count, *view, frame.kept.array, self._cells)
        return Key(instant, self._image(quality), frame.glow)

    def _image(self, quality: Quality) -> Loan:
        studio = self._studio
        columns, rows = studio.canvas.columns, studio.canvas.rows
        image, sharpening = studio.pool.lend(4 * columns * rows), reals(*quality.sharpening)
        each, cells = self._device.each, (columns, self._cells)
        each(refine, columns * (rows - 2), *cells, sharpening, self._sharp)
        each(make_key, columns * (rows - 4), *cells, self._sharp, image.array)
        return image

    def overlays(
        self, instants: list[Instant], steps: range, quality: Quality, key: Key, out: Array
    ) -> None:
        """The moving bodies alone at a few steps, in the glow of a key near in time.

        `instants` has all of a span's steps, and `steps` may run one past them.
        """
        studio, visibility, device = self._studio, self._visibility, self._device
        last = len(instants) - 1
        own = (steps[0] + min(steps[-1], last)) // 2
        moment = self._begin(instants[own], False)
        self._draw(instants[own], studio.moving, False)
        shading = quality.overlay_shading or quality.shading
        self._shade(moment, shading, key.glow, visibility.stamp, with_background=False)
        layer = self._layer._replace(stamp=visibility.stamp)
        drawn = studio.canvas.columns, visibility.samples, self._cells.radiance
        device.each(make_layer, visibility.cell_count, *drawn, layer)

        before, after = max(own - 1, 0), min(own + 1, last)
        passage = Passage(
            affine(instants[before].camera_from_world),
            affine(instants[after].camera_from_world),
            device.upload(instants[before].poses, self._poses),
            device.upload(instants[after].poses, self._other_poses),
            after - before,
        )
        device.each(
            find_motions, len(studio.moving), studio.canvas, studio.geometry, passage, layer
        )
        seen = studio.pixels, studio.canvas, visibility.samples, layer
        device.each(make_overlays, self._pixel_count, *seen, (steps[0], own, steps[-1]), out)

    def frame(self, instant: Instant, quality: Quality) -> tuple[Key, Loan]:
        """Render a key, linear images, depth and instances.

        Also returns the surface points that `develop` takes, and `follow` at the next frame.
        """
        studio, visibility, count = self._studio, self._visibility, self._pixel_count
        key = self.key(instant, quality, with_centres=True)
        if quality.warps and studio.sea:
            kept = studio.pool.lend(KEPT_PLANES * visibility.cell_count)
            view = self._view(self._moment(instant))
            self._device.each(keep, visibility.cell_count // 4, *view, self._cells, kept.array)
            key = replace(key, kept=kept)
        if quality.warps and studio.moving:
            self._draw(instant, studio.moving, True)
            moment = self._moment(instant)
            self._shade(moment, quality.shading, key.glow, visibility.stamp, with_background=True)
        surface, sensor = studio.pool.lend(SURFACE_PLANES * count), (studio.pixels, studio.canvas)
        seen = visibility.centres, visibility.records, studio.label_of_run
        self._device.each(note_surface, count, *sensor, *seen, surface.array, self._planes)
        self._device.each(collect, count, *sensor, self._cells.radiance, self._linear)
        return key, surface

    def develop(self, surface: Loan, instant: Instant, film: Film, other: Instant) -> None:
        """After `frame`: add snow and expose. Blur follows the motion towards `other`."""
        studio = self._studio
        if self.snowfall:
            images = self._linear, surface.array, self._channels
            self.snowfall.on_frame(instant, *images, film.gains[0], self._planes)
        if film.blur_share and studio.moving:
            self._device.upload(other.poses, self._other_poses)
        elsewhen = self._elsewhen(instant, other, self._other_poses)
        arguments = studio.pixels, studio.lens, film, surface.array, elsewhen, self._linear
        self._device.each(develop, self._pixel_count, *arguments, self._planes, GRAY)

    def follow(self, surface: Loan, then: Instant, now: Instant) -> None:
        """After `frame(now)`: the flow and mask of the frame at `then`."""
        studio, seen = self._studio, (self._visibility.samples, self._visibility.records)
        sensor = studio.pixels, studio.canvas, studio.lens
        arguments = surface.array, self._elsewhen(then, now, self._poses), *seen, self._planes
        self._device.each(follow_surface, self._pixel_count, *sensor, *arguments)

    def planes(self) -> np.ndarray:
        """(planes, H, W), valid until the next frame."""
        return self._images(self._planes)

    def radiance(self) -> np.ndarray:
        """(channels, H, W) linear luminance and, with colour, red, green and blue. Likewise."""
        return self._images(self._linear)

    def _images(self, planes: Array) -> np.ndarray:
        camera = self._studio.camera
        values = self._device.download(planes).reshape(-1, self._pixel_count)
        return values[:, : camera.width * camera.height].reshape(-1, camera.height, camera.width)

    def _elsewhen(self, seen: Instant, other: Instant, poses: Array) -> Elsewhen:
        studio = self._studio
        return Elsewhen(
            affine(other.camera_from_world @ seen.world_from_camera),
            affine(other.camera_from_world),
            poses,
            studio.geometry,
            studio.moving.start,
            studio.canvas.near_m,
        )

    def _begin(self, instant: Instant, with_centres: bool) -> Moment:
        self._visibility.wipe(with_centres=with_centres)
        return self._upload(instant)

    def _upload(self, instant: Instant) -> Moment:
        studio = self._studio
        if studio.moving:
            self._device.upload(instant.poses, self._poses)
        if studio.sea:
            self._device.upload(studio.sea.waves(instant.t_s), self._waves)
        if self._lamps.number:
            self._device.upload(instant.lamps, self._lamps.rows)
        return self._moment(instant)

    def _moment(self, instant: Instant) -> Moment:
        pose = affine(instant.world_from_camera)
        return Moment(pose, instant.hull_from_world, self._poses, self._waves, self._lamps)

    def _draw(self, instant: Instant, triangles: range, with_centres: bool) -> None:
        view = affine(instant.camera_from_world)
        self._visibility.draw(triangles, self._poses, view, with_centres=with_centres)

    def _view(self, moment: Moment) -> tuple:
        return self._studio.stage, moment, self._studio.canvas

    def _glow(self, moment: Moment) -> Loan:
        grid, visibility, each = self._studio.stage.grid, self._visibility, self._device.each
        around, seen = self._studio.pool.lend(4 * grid.size), visibility.samples.triangles
        view, weights = (*self._view(moment), GLOW_FILTER), self._blur_weights
        each(sample_glow, grid.size, *view, seen, visibility.records, around.array)
        each(glow.blur, grid.size, grid, weights, False, around.array, self._half_blurred)
        each(glow.blur, grid.size, grid, weights, True, self._half_blurred, around.array)
        return around

    def _shade(
        self, moment: Moment, shading: Shading, around: Loan, stamp: int, *, with_background: bool
    ) -> None:
        """The cells that the drawing with this stamp touched."""
        visibility, cells, each = self._visibility, self._cells, self._device.each
        samples, counters, count = visibility.samples, visibility.counters, visibility.cell_count
        canvas, charts = self._studio.canvas, self._studio.geometry.chart_starts
        shares = reals(2 * shading.spread_px / canvas.fx, 2 * shading.bend_px / canvas.fx)
        rule = Rule(*shares, with_background, charts)  # type: ignore[call-arg]
        each(classify, count // 4, samples, stamp, canvas.columns, rule, cells, counters)
        seen = rule, samples.triangles, visibility.records, around.array
        for which, items in zip((PIXELS, CELLS, PAIRS, SPLIT), cells[4:], strict=True):
            view = *self._view(moment), shading.filters[min(which, PAIRS) - PIXELS]
            points = {PIXELS: 4, CELLS: shading.cell_points}.get(which, 1)
            each(shade, len(items) - SPARE, which, points, *view, *seen, items, counters, cells)
