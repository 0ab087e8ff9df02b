"""Do events, gray and flow tell the same story?

On a spread of frame intervals, the stored labels compete with flipped, swapped, scaled and
shifted versions of themselves. A rival is named only if it fits clearly better in most intervals,
so fish, caustics and noise, which spoil every version alike, raise no alarm.
"""

import itertools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter, maximum_filter

from evreef_data.compose import inside, sample
from evreef_data.events import US_PER_MS
from evreef_data.sequence import Sequence
from evreef_data.streams import FlowFrames, Frames
from evreef_data.validate import Problem
from evreef_data.warp import event_image, flow_warp_loss

INTERVALS = 12
POINTS = 6000
MIN_POINTS = 100
MIN_EVENTS = 200
MAX_LAG_FRAMES = 4
LAG_STEPS = 8  # To a frame interval.
MIN_CORRELATION = 0.2
MIN_TEXTURE = 0.015  # Fine detail in log brightness; camera noise alone stays below it.
MIN_SCALE_ERROR = 0.05
MIN_ERROR_PX = 0.1
MIN_GAIN = 0.1
CLEAN_MISFIT = 0.02
MAJORITY = 0.7
# Gain and majority for a lag of the flow. It shows hugely where the motion jolts, and slightly but
# everywhere in steady motion, where noise and changing light make up most of the misfit.
JOLT_MARGINS, STEADY_MARGINS = (0.5, 0.5), (0.01, 0.9)
SPIKE = 4.0
CALM_SHARE = 0.33
EDGE_PX = 9
_BENDS = (1, np.s_[:, 1:-1]), (2, np.s_[1:-1])

Array = NDArray[Any]
Interval = tuple[int, int]


@dataclass
class Agreement:
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    measures: dict[str, float] = field(default_factory=dict)


def compare(sequence: Sequence, flow_px: list[float]) -> Agreement:
    """`flow_px` is the mean length of each flow frame."""
    result = Agreement()
    gray = sequence.gray if len(sequence.gray or ()) > 1 else None
    flows = sequence.flows if len(sequence.flows or ()) > 1 else None
    speed_px = _compare_flow(sequence, gray, flows, flow_px, result) if flows else None
    if gray:
        _compare_events(sequence, gray, speed_px, result)
    if not gray and not flows:
        result.notes.append("there are no frames to compare the events with")
    return result


def _spread(intervals: list[Interval]) -> list[Interval]:
    if len(intervals) > INTERVALS + 2 * MAX_LAG_FRAMES:
        intervals = intervals[MAX_LAG_FRAMES:-MAX_LAG_FRAMES]
    picks = np.linspace(0, len(intervals) - 1, min(INTERVALS, len(intervals))).round()
    return [intervals[int(i)] for i in picks]


def _intervals(frames: Frames) -> list[Interval]:
    return list(itertools.pairwise(frames.t_us.tolist()))


def _log_gray(gray: Frames, t_us: int) -> Array:
    return np.log(gray[gray.index_at(t_us)].astype(np.float32) + 4)


def _correlation(a: Array, b: Array) -> Array:
    """Along the last axis; 0 where either side is constant."""
    a, b = a - a.mean(-1, keepdims=True), b - b.mean(-1, keepdims=True)
    products = (np.einsum("...i,...i", i, j) for i, j in ((a, b), (a, a), (b, b)))
    ab, aa, bb = products
    return ab / np.sqrt(np.maximum(aa * bb, 1e-20))


def _clearly_better(
    rival: Array, stored: Array, gain: float = MIN_GAIN, majority: float = MAJORITY
) -> bool:
    """Compare misfits, one for each interval."""
    wins, losses = np.sum(rival < stored), np.sum(rival > stored)
    return bool(wins >= majority * (wins + losses) and rival.mean() < (1 - gain) * stored.mean())


def _lag_words(lag_us: float, period_us: float) -> str:
    side = "late" if lag_us > 0 else "early"
    frames = f"{abs(lag_us) / period_us:.2g}"
    return f"about {abs(lag_us) / US_PER_MS:.3g} ms ({frames} frame{'s' * (frames != '1')}) {side}"


def _compare_events(
    sequence: Sequence, gray: Frames, speed_px: float | None, result: Agreement
) -> None:
    """Between two frames, each pixel's signed event count follows its change in log brightness."""
    steps = np.arange(-MAX_LAG_FRAMES * LAG_STEPS, MAX_LAG_FRAMES * LAG_STEPS + 1)
    curves, chosen = [], _spread(_intervals(gray))
    for start, end in chosen:
        reach = (MAX_LAG_FRAMES + 1) * (end - start)
        change = _log_gray(gray, end) - _log_gray(gray, start)
        events = sequence.events(start - reach, end + reach)
        if len(events) < MIN_EVENTS or not change.any():
            continue
        step = math.ceil(math.sqrt(change.size / (4 * POINTS)))
        change = change[::step, ::step]
        rises = np.zeros((len(steps) + LAG_STEPS, *change.shape), np.float32)
        place = (events.t - start) * (LAG_STEPS / (end - start)) - steps[0]
        _bin_rises(events.x, events.y, place, events.p, step, rises)
        levels = np.cumsum(rises.reshape(len(rises), -1), axis=0)
        curves.append(_correlation(levels[LAG_STEPS:] - levels[:-LAG_STEPS], change.ravel()))
    if not curves:
        result.notes.append("too little happens to compare the events with the gray frames")
        return
    fits, zero = np.array(curves), len(steps) // 2
    mean, period_us = fits.mean(axis=0), float(np.median([b - a for a, b in chosen]))
    result.measures["events_gray_correlation"] = float(mean[zero])
    if -mean.min() > max(1.5 * mean.max(), MIN_CORRELATION):
        result.problems.append(Problem("polarity", "event polarity is inverted: ON is darker"))
        fits, mean = -fits, -mean
    best = int(mean.argmax())
    if mean[best] < MIN_CORRELATION:
        moving = speed_px is not None and speed_px > 1
        message = f"events do not match the gray frames at any lag up to {MAX_LAG_FRAMES} frames"
        if moving and mean[best] < MIN_CORRELATION / 2:
            result.problems.append(Problem("mismatch", message))
        else:
            result.notes.append(f"{message}; they may be mostly noise")
        return
    lag_us = steps[best] / LAG_STEPS * period_us
    result.measures["event_lag_us"] = float(lag_us)
    # A pixel reports a change only once it has built up, so slow scenes cannot be timed finely.
    tolerance = max(0.2, 0.5 / max(speed_px or 1.0, 1e-3)) * period_us
    if abs(lag_us) > tolerance and _clearly_better(1 - fits[:, best], 1 - fits[:, zero]):
        message = f"time lag: events are {_lag_words(lag_us, period_us)} against the gray frames"
        result.problems.append(Problem("event-lag", message))


@njit(cache=True, nogil=True)
def _bin_rises(x: Any, y: Any, place: Any, p: Any, step: int, rises: Any) -> None:
    """Book each event nearly halfway back to its pixel's last one, when its change took place."""
    previous = np.full(rises.shape[1:], -np.inf)
    for i in range(len(x)):
        if x[i] % step == 0 and y[i] % step == 0:
            row, column = y[i] // step, x[i] // step
            wait = min(place[i] - previous[row, column], LAG_STEPS)
            previous[row, column] = place[i]
            k = math.ceil(place[i] - 0.4 * wait)
            if 0 <= k < len(rises):
                rises[k, row, column] += 1 if p[i] else -1


class Reading(NamedTuple):
    """How to read the stored flow so that it fits."""

    sign_x: int = 1
    sign_y: int = 1
    swapped: bool = False
    scale: float = 1.0
    lag_frames: float = 0.0


def _calm_pixels(flows: FlowFrames, index: int) -> Array:
    """Valid pixels far from invalid ones and from depth edges, in all frames that a lag may reach.

    An edge moves with its nearer side, so there a lagging flow can fit better than the truth.
    """
    valid = flows.frame(index).valid
    rough = np.zeros(valid.shape, np.float32)
    for i in range(max(index - MAX_LAG_FRAMES, 0), min(index + MAX_LAG_FRAMES + 1, len(flows))):
        flow, seen, _ = flows.frame(i)
        if seen.any():
            bends = sum(np.abs(np.diff(flow, 2, axis)).sum(axis=0)[trim] for axis, trim in _BENDS)
            rough[1:-1, 1:-1] = np.maximum(rough[1:-1, 1:-1], bends)
            rough[~seen] = np.inf
    pixels = np.flatnonzero(valid)
    if not len(pixels):
        return pixels
    rough = maximum_filter(rough, EDGE_PX).ravel()[pixels]
    calm = rough <= np.quantile(rough, CALM_SHARE, method="lower")
    return np.random.default_rng(0).permutation(pixels[calm])[:POINTS]


class _Pair:
    """Two pictures of one interval, and the stored flow at some pixels of the first."""

    def __init__(
        self, flows: FlowFrames, interval: Interval, picture: Callable[[int], Array]
    ) -> None:
        self.flows, self.interval = flows, interval
        first, self.second = (
            gaussian_filter(image, 0.8) - gaussian_filter(image, 2.0)
            for image in map(picture, interval)
        )
        self.pixels = _calm_pixels(flows, flows.index_at(interval[0]))
        self.xy = np.array(np.divmod(self.pixels, first.shape[1])[::-1], np.float32)
        self.values = first.ravel()[self.pixels]
        self._frames: dict[int, Array] = {}

    def flow(self, lag_frames: float) -> Array:
        """Summed at fixed pixels, since a flow under suspicion cannot be followed."""
        start, end = self.interval
        t_us, total = self.flows.t_us, np.zeros_like(self.xy)
        start = np.clip(start + lag_frames * (end - start), t_us[0], t_us[-1] - (end - start))
        end = start + self.interval[1] - self.interval[0]
        for i in range(
            self.flows.index_at(start), min(int(np.searchsorted(t_us, end)), len(t_us) - 1)
        ):
            if i not in self._frames:
                self._frames[i] = self.flows.frame(i).flow.reshape(2, -1)[:, self.pixels]
            share = (min(end, t_us[i + 1]) - max(start, t_us[i])) / (t_us[i + 1] - t_us[i])
            total += np.float32(share) * self._frames[i]
        return total

    def misfits(self, readings: list[Reading], points: int = POINTS) -> Array:
        flows = {lag: self.flow(lag)[:, :points] for lag in {r.lag_frames for r in readings}}
        moves = np.array([flows[r.lag_frames][:: -1 if r.swapped else 1] for r in readings])
        moves *= np.array([(r.sign_x * r.scale, r.sign_y * r.scale) for r in readings])[..., None]
        x, y = np.moveaxis(self.xy[:, :points] + moves, 1, 0)
        height, width = self.second.shape
        found = sample(self.second, x, y) * inside(x, y, width, height)
        return 1 - _correlation(found, self.values[:points])


def _misfits(pairs: list[_Pair], *readings: Reading, points: int = POINTS) -> Array:
    """(readings, intervals)"""
    return np.column_stack([pair.misfits(list(readings), points) for pair in pairs])


def _best(pairs: list[_Pair], readings: Iterable[Reading], points: int = POINTS) -> Reading:
    rivals = list(readings)
    return rivals[int(_misfits(pairs, *rivals, points=points).mean(axis=1).argmin())]


def _fit(pairs: list[_Pair], stored_px: float) -> Reading:
    scales = [1.0, *(np.geomspace(0.3, 60, 30) / stored_px).tolist()]
    choices = itertools.product((1, -1), (1, -1), (False, True), scales)
    best = _best(pairs, (Reading(*choice) for choice in choices), POINTS // 8)
    halves = sorted(range(-2 * MAX_LAG_FRAMES, 2 * MAX_LAG_FRAMES + 1), key=abs)
    for reach in (1.2, 1.03):
        factors = np.geomspace(1 / reach, reach, 9).tolist()
        best = _best(pairs, [best._replace(scale=best.scale * factor) for factor in factors])
        best = _best(pairs, [best._replace(lag_frames=half / 2) for half in halves])
    return best


def _compare_flow(
    sequence: Sequence,
    gray: Frames | None,
    flows: FlowFrames,
    flow_px: list[float],
    result: Agreement,
) -> float | None:
    """Return the true mean flow between two frames, if it can be told."""
    t_us = flows.t_us
    intervals = [
        (start, end)
        for start, end in _intervals(gray or flows)
        if t_us[0] <= start and end <= t_us[-1] and flow_px[flows.index_at(start)] > 0
    ]
    period_us = float(np.median(np.diff((gray or flows).t_us)))
    witness = "the gray frames" if gray else "the events"

    def picture(at_us: int) -> Array:
        if gray:
            return _log_gray(gray, at_us)
        events = sequence.events(at_us - int(period_us / 2), at_us + int(period_us / 2))
        return event_image(events.x, events.y, sequence.width, sequence.height, 2.0 * events.p - 1)

    def usable(chosen: list[Interval]) -> list[_Pair]:
        pairs = [_Pair(flows, interval, picture) for interval in chosen]
        return [p for p in pairs if len(p.pixels) >= MIN_POINTS and p.values.std() > 1e-4]

    pairs = usable(_spread(intervals))
    stored_px = float(np.median([np.hypot(*p.flow(0)).mean() for p in pairs])) if pairs else 0.0
    if not stored_px > 0:
        result.notes.append(f"there is no valid, moving flow to compare with {witness}")
        return None
    best = _fit(pairs, stored_px)
    misfit, stored = _misfits(pairs, best, Reading())
    result.measures["mean_flow_px"] = float(np.mean([px for px in flow_px if px]))
    result.measures["flow_correlation"] = float(1 - stored.mean())
    sharpness = [
        flow_warp_loss(sequence.events(*p.interval), flow.flow, *p.interval, flow.valid)
        for p in pairs
        for flow in [sequence.flow(*p.interval)]
    ]
    if not np.isnan(sharpness).all():
        result.measures["flow_warp_loss"] = float(np.nanmean(sharpness))
    if 1 - misfit.mean() < MIN_CORRELATION:
        message = f"flow does not match {witness}, however it is flipped, scaled or shifted"
        textured = np.median([pair.values.std() for pair in pairs]) > MIN_TEXTURE
        if gray and textured and 1 - stored.mean() < MIN_CORRELATION / 2:
            result.problems.append(Problem("mismatch", message))
        else:
            result.notes.append(f"{message}; they may show too little of the scene")
        return None

    def matters(*margins: float, **as_stored: Any) -> bool:
        return _clearly_better(misfit, _misfits(pairs, best._replace(**as_stored))[0], *margins)

    def report(kind: str, message: str) -> None:
        result.problems.append(Problem(kind, f"{message}, against {witness}"))

    if best.swapped and matters(swapped=False):
        report("swapped-axes", "flow x and y are swapped")
    if best.sign_x < 0 and matters(sign_x=1):
        report("flipped-x", "flow x axis is flipped")
    if best.sign_y < 0 and matters(sign_y=1):
        report("flipped-y", "flow y axis is flipped")
    result.measures["flow_scale"] = 1 / best.scale
    error = abs(best.scale - 1)
    slack = 1 if gray else 3  # Pictures made of events are coarse.
    if error > slack * max(MIN_SCALE_ERROR, MIN_ERROR_PX / stored_px) and matters(scale=1.0):
        per_second = abs(best.scale * 1e6 / period_us - 1) < 0.1
        hint = " (pixels a second, not a frame?)" if per_second else ""
        report("scale", f"wrong flow scale: it is {1 / best.scale:.3g} times the motion{hint}")
    # A lag that runs off a good part of the sequence only shows that some other frame fits better.
    least = 0 if gray else 0.5  # Events trail the motion a little.
    gain = MIN_GAIN / 4 if misfit.mean() < CLEAN_MISFIT else MIN_GAIN
    margins = [(gain, MAJORITY), JOLT_MARGINS]
    if gray and abs(best.lag_frames) >= 1 and len(pairs) == INTERVALS:
        margins.append(STEADY_MARGINS)
    lags = any(matters(*each, lag_frames=0.0) for each in margins)
    if least < abs(best.lag_frames) < len(intervals) / 2 and lags:
        result.measures["flow_lag_us"] = best.lag_frames * period_us
        report(
            "flow-lag", f"time lag: flow is {_lag_words(best.lag_frames * period_us, period_us)}"
        )

    # A single frame in another unit, as eWiz leaves the first of a Stonefish bag.
    for i, length in enumerate(flow_px):
        around = max(flow_px[max(i - 1, 0) : i] + flow_px[i + 1 : i + 2])
        if length > SPIKE * around > 0:
            lone = usable([pair for pair in intervals if flows.index_at(pair[0]) == i][:1])
            tamed = best._replace(scale=best.scale * around / length, lag_frames=0.0)
            fits = _misfits(lone, tamed, best._replace(lag_frames=0.0)) if lone else None
            if fits is not None and _clearly_better(fits[0], fits[1], 0.5):
                report(
                    "frame-scale",
                    f"wrong scale in flow frame {i}: {length / around:.3g} times the motion",
                )
                break
    return stored_px * best.scale
