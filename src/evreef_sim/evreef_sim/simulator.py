"""Poses in; events, images and labels out."""

import itertools
import math
import threading
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from evreef_data.events import US_PER_S, Events
from evreef_sim.cast import Stretch
from evreef_sim.compute.device import Loan
from evreef_sim.exposure import meter
from evreef_sim.pacing import Pace, pace_of
from evreef_sim.pipeline import Inline, done, in_order
from evreef_sim.quality import QUALITIES, QualityName
from evreef_sim.render.canvas import reals
from evreef_sim.render.film import Film
from evreef_sim.renderer import COLOUR, DEPTH, FLOW, GRAY, INSTANCES, VALID, Key, Renderer
from evreef_sim.sensor.array import Fired, PixelArray, unpack
from evreef_sim.sensor.config import PixelConfig
from evreef_sim.spans import Span, span_between
from evreef_sim.studio import Studio

MAX_RENDER_THREADS = 8  # The pixels are stepped on one thread, which more would only wait for.
SMALL_SENSOR_PIXELS = 200_000  # Up to here, spare work in the queues takes little memory.

_NO_EVENTS = Events.empty()


@dataclass(frozen=True, kw_only=True, eq=False)
class Frame:
    t_us: int
    gray: np.ndarray
    depth: np.ndarray
    instances: np.ndarray
    colour: np.ndarray | None


@dataclass(frozen=True, kw_only=True, eq=False)
class Recorded:
    """One stretch. The flow and its mask are those of `start`; events lie in [start, end).

    At a fixed `event_hz`, the events are those up to its last tick in the stretch.
    """

    stretch: Stretch
    start: Frame
    end: Frame
    flow: np.ndarray
    valid: np.ndarray
    events: Events
    noise: np.ndarray  # Which events the sensor made up.


@dataclass(frozen=True, kw_only=True, eq=False)
class _Shot:
    """A frame, with the flow that leads to it and what the next stretch needs of it."""

    frame: Frame
    key: Key
    surface: Loan
    recorded: Recorded | None


@dataclass(frozen=True, eq=False)
class _Cut:
    """A key that ends a span, or the end of a stretch, or both."""

    stretch: Stretch
    pace: Pace
    key: Key | None
    finishes: Recorded | None


class Simulator:
    """Films a studio. The data depends on neither `threads` nor `live`.

    `event_hz` replaces the adaptive steps by full renders at that fixed rate. With `live`, a
    stretch is finished before the next is asked for, which a pilot who watches the picture needs.
    """

    def __init__(
        self,
        studio: Studio,
        pixels: PixelConfig = PixelConfig(),  # noqa: B008
        *,
        quality: QualityName = "default",
        event_hz: float | None = None,
        colour: bool = False,
        seed: int = 0,
        threads: int = 1,
        live: bool = False,
    ) -> None:
        self._studio, self._config, self._seed = studio, pixels, seed
        self._quality = QUALITIES[quality].for_camera(studio.camera)
        self._event_hz, self._colour = event_hz, colour
        if event_hz:
            self._quality = replace(self._quality, warps=False, sharpening=(0.0, 0.0))
        self._threads = min(threads, MAX_RENDER_THREADS)
        spare = 2 if len(studio.pixels.x) <= SMALL_SENSOR_PIXELS else 0
        self._ahead = 0 if live or threads == 1 else self._threads + spare
        self._spans_ahead = self._ahead and self._ahead + 2 * spare
        self._local = threading.local()
        self._unused: list[Renderer] = []
        self._film: Film

    @property
    def studio(self) -> Studio:
        return self._studio

    @property
    def gain(self) -> float:
        """From luminance to gray before gamma, with white at 1. The first frame sets it."""
        return float(self._film.gains[0])

    def record(self, stretches: Iterable[Stretch]) -> Generator[Recorded, None, None]:
        """Each stretch must start where the last one ended."""
        stretches = iter(stretches)
        if (first := next(stretches, None)) is None:
            return
        (instant,) = self._studio.instants(first, [first.start_us])
        luminance, self._film = meter(self._renderer(), instant)
        shot = self._shoot(first, None)
        pixels = PixelArray(
            self._studio.device,
            self._config,
            luminance,
            self.gain,
            self._seed,
            curved=self._quality.warps,
        )
        threads = ThreadPoolExecutor(self._threads) if self._ahead else Inline()
        painters = threads if self._studio.device.renders_in_threads else Inline()
        if not isinstance(painters, Inline):  # This thread renders no more.
            self._unused.append(vars(self._local).pop("renderer"))
        try:
            shots = self._shots(painters, shot, itertools.chain([first], stretches))
            cuts = self._cuts(painters, shot.key, in_order(shots, self._ahead))
            spans = self._spans(painters, shot.key, in_order(cuts, self._ahead))
            finished = self._finished(threads, pixels, in_order(spans, self._spans_ahead))
            yield from in_order(finished, self._ahead)
        finally:
            threads.shutdown(cancel_futures=True)

    def _renderer(self) -> Renderer:
        if not hasattr(self._local, "renderer"):
            try:
                self._local.renderer = self._unused.pop()
            except IndexError:
                self._local.renderer = Renderer(self._studio, colour=self._colour)
        return self._local.renderer

    def _shots(
        self, painters: Executor, first: _Shot, stretches: Iterable[Stretch]
    ) -> Iterator["Future[_Shot]"]:
        shot = done(first)
        for stretch in stretches:
            shot = painters.submit(self._shoot, stretch, shot)
            yield shot

    def _shoot(self, stretch: Stretch, previous: "Future[_Shot] | None") -> _Shot:
        """The frame at the stretch's end or, with no previous one, at its start."""
        renderer, t_us = self._renderer(), stretch.end_us if previous else stretch.start_us
        config = self._config
        half_us = 500 * config.exposure_ms
        # Blur follows the motion over half the exposure, or as much of it as the stretch holds.
        reach_us = min(half_us, stretch.end_us - stretch.start_us)
        times_us = [t_us, t_us - reach_us if previous else t_us + reach_us][: 1 + (half_us > 0)]
        instants = self._studio.instants(stretch, times_us)
        instant = instants[0]
        key, surface = renderer.frame(instant, self._quality)
        flaws = reals(half_us and half_us / reach_us, config.read_noise, config.photon_noise)
        film = Film(self._film.gains, *flaws, hash((self._seed, t_us)) % 2**31)  # type: ignore[call-arg]
        renderer.develop(surface, instant, film, instants[-1])
        last = previous.result() if previous else None
        if last:
            renderer.follow(last.surface, last.key.instant, instant)
        planes = renderer.planes()
        frame = Frame(
            t_us=t_us,
            gray=planes[GRAY].astype(np.uint8),
            depth=planes[DEPTH].copy(),
            instances=planes[INSTANCES].astype(np.int32),
            colour=np.moveaxis(planes[COLOUR].astype(np.uint8), 0, -1) if self._colour else None,
        )
        if last is None:
            return _Shot(frame=frame, key=key, surface=surface, recorded=None)
        recorded = Recorded(
            stretch=stretch,
            start=last.frame,
            end=frame,
            flow=planes[FLOW].copy(),
            valid=planes[VALID] > 0,
            events=_NO_EVENTS,
            noise=_NO_EVENTS.p,
        )
        return _Shot(frame=frame, key=key, surface=surface, recorded=recorded)

    def _cuts(
        self, painters: Executor, first: Key, shots: Iterable[_Shot]
    ) -> Iterator["Future[_Cut]"]:
        """Each stretch's keys. One with none, at a low `event_hz`, still gives a cut."""
        key_us, earlier = round(first.instant.t_us), first
        for shot in shots:
            assert shot.recorded
            stretch, depths = shot.recorded.stretch, (shot.recorded.start.depth, shot.frame.depth)
            if self._event_hz:
                pace, times = Pace(0, 1), _ticks(self._event_hz, key_us, stretch)
            else:
                pace = pace_of(self._studio, self._quality, stretch, depths)
                duration_us = stretch.end_us - key_us
                times = [key_us + duration_us * (k + 1) // pace.keys for k in range(pace.keys)]
            for key_us in times:
                if key_us < stretch.end_us:
                    nearer = (
                        earlier if 2 * key_us <= stretch.start_us + stretch.end_us else shot.key
                    )
                    yield painters.submit(self._cut, stretch, pace, key_us, nearer)
            earlier = shot.key
            last = shot.key if key_us == stretch.end_us else None
            yield done(_Cut(stretch, pace, last, shot.recorded))

    def _cut(self, stretch: Stretch, pace: Pace, t_us: int, nearer: Key) -> _Cut:
        if pace.relights:
            key = self._renderer().relit(nearer, t_us, self._quality)
        else:
            key = self._renderer().key(self._studio.instants(stretch, [t_us])[0], self._quality)
        return _Cut(stretch, pace, key, None)

    def _spans(
        self, painters: Executor, first: Key, cuts: Iterable[_Cut]
    ) -> Iterator["Future[Span | Recorded]"]:
        """Each stretch's spans, and then the stretch itself."""
        earlier = first
        for cut in cuts:
            if cut.key:
                yield painters.submit(self._span, cut, (earlier, cut.key), earlier is first)
                earlier = cut.key
            if cut.finishes:
                yield done(cut.finishes)

    def _span(self, cut: _Cut, keys: tuple[Key, Key], is_first: bool) -> Span:
        studio, renderer, quality = self._studio, self._renderer(), self._quality
        return span_between(
            studio, renderer, quality, cut.stretch, cut.pace, keys, self.gain, is_first
        )

    def _finished(
        self, sorters: Executor, pixels: PixelArray, items: Iterable[Span | Recorded]
    ) -> Iterator["Future[Recorded]"]:
        batches: list[Fired] = []
        for item in items:
            if isinstance(item, Span):
                batches.append(pixels.advance(item.luminance.array, item.times_us))
            else:
                yield sorters.submit(_with_events, item, batches)
                batches = []


def _with_events(recorded: Recorded, batches: list[Fired]) -> Recorded:
    events, noise = unpack(batches)
    return replace(recorded, events=events, noise=noise)


def _ticks(hz: float, after_us: int, stretch: Stretch) -> list[int]:
    """The times of a fixed clock in (after_us, the stretch's end]. A last stretch adds its end."""
    counts = range(int(after_us * hz / US_PER_S), math.ceil(stretch.end_us * hz / US_PER_S) + 1)
    times = {round(count * US_PER_S / hz) for count in counts} | (
        {stretch.end_us} if stretch.is_last else set()
    )
    return sorted(t_us for t_us in times if after_us < t_us <= stretch.end_us)
