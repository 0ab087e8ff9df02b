"""The main job: fly a scene and write what the camera sees."""

import logging
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numba.core import event
from tqdm import tqdm

from evreef.settings import Settings, seen_from
from evreef.take import Take
from evreef_data.events import US_PER_S
from evreef_data.poses import Trajectory
from evreef_data.writer import SequenceWriter
from evreef_sim.imu import Imu
from evreef_sim.simulator import Frame, Recorded, Simulator

LEAST_POSE_HZ = 100


@dataclass(frozen=True)
class Report:
    path: str
    duration_s: float
    frames: int
    events: int
    setup_s: float  # Wall time up to the first stretch's data.
    recording_s: float  # From then until the sequence is whole.
    interrupted: bool


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def simulate(
    settings: Settings,
    output: Path | str,
    *,
    force: bool = False,
    threads: int | None = None,
    progress: bool = False,
    destination: Path | None = None,
) -> Report:
    """Write a sequence. On Ctrl-C, the part so far is kept and the report says so.

    `destination` is where the caller will move the sequence, if anywhere: stored paths start there.
    """
    started, threads = time.perf_counter(), threads or usable_cores()
    SequenceWriter(output, (1, 1), force=force).abort()  # Refuses a bad output before any work.
    with event.install_listener("numba:compile", CompileNotice()):
        take = Take(settings, threads=threads)
        with (
            SequenceWriter(output, take.camera, force=force, threads=threads) as writer,
            deferred_interrupt() as interrupted,
            closing(take.record()) as stretches,
            tqdm(
                total=round(take.duration_s, 3),
                bar_format="{percentage:3.0f}%|{bar}| {n:.1f}/{total:g} s [{elapsed}<{remaining}]",
                disable=None if progress else True,
            ) as bar,
        ):
            recording = Recording(writer, take.settings.outputs, destination)
            for recorded in stretches:
                if not recording.times_us:
                    ready = time.perf_counter()
                recording.add(recorded)
                bar.update(min(recorded.end.t_us / US_PER_S, bar.total) - bar.n)
                if interrupted.is_set():
                    break
            recording.finish(take)
            writer.close()
    if not writer.event_count:
        logging.warning(
            "%s: no events; the view is dark, empty, still or lost in the water", output
        )
    return Report(
        path=str(output),
        duration_s=recording.times_us[-1] / US_PER_S,
        frames=len(recording.times_us),
        events=writer.event_count,
        setup_s=ready - started,
        recording_s=time.perf_counter() - ready,
        interrupted=not recorded.stretch.is_last,
    )


class Recording:
    """Hands a simulator's stretches to a writer."""

    def __init__(
        self, writer: SequenceWriter, outputs: tuple[str, ...], destination: Path | None = None
    ) -> None:
        self._destination = destination or writer.path
        self._writer, self._outputs = writer, outputs
        self.times_us: list[int] = []

    def add(self, recorded: Recorded) -> None:
        if not self.times_us:
            self._add_frame(recorded.start)
        self._writer.add_flow(recorded.start.t_us, recorded.flow, recorded.valid)
        self._writer.add_events(
            recorded.events, recorded.noise if "noise" in self._outputs else None
        )
        self._add_frame(recorded.end)

    def finish(self, take: Take) -> None:
        self.finish_flight(take.path(), take.flight.step_s, take.settings, take.simulator)
        if self.times_us[-1] < round(take.duration_s * US_PER_S):
            self._writer.props["interrupted_at_us"] = self.times_us[-1]

    def finish_flight(
        self, path: Trajectory, step_s: float, settings: Settings, simulator: Simulator
    ) -> None:
        """`path` is the camera's, with rows `step_s` apart."""
        writer, end_us = self._writer, self.times_us[-1]
        shape = writer.height, writer.width
        writer.add_flow(end_us, np.zeros((2, *shape), np.float32), np.zeros(shape, bool))

        rows_us = np.rint(path.t_s * US_PER_S).astype(np.int64)
        times_us = np.union1d(rows_us[rows_us < end_us], self.times_us)
        if np.diff(times_us).max() > US_PER_S / LEAST_POSE_HZ:
            times_us = np.union1d(times_us, np.arange(0, end_us, US_PER_S // LEAST_POSE_HZ))
        t_s = times_us / US_PER_S
        writer.add_poses(Trajectory.from_matrices(t_s, path.matrices(t_s)), *path.velocities(t_s))

        imu = Imu(settings.imu, np.random.default_rng([settings.seed, *b"imu"]), step_s)
        for samples in (imu.feed(path), imu.finish()):
            writer.add_imu(*(column[samples.t_us <= end_us] for column in samples))
        stored = seen_from(settings, self._destination)
        writer.props.update(seed=settings.seed, settings=stored, gray_gain=simulator.gain)
        if "instances" in self._outputs:
            writer.props["instances"] = simulator.studio.legend()

    def _add_frame(self, frame: Frame) -> None:
        self.times_us.append(frame.t_us)
        self._writer.add_gray(frame.t_us, frame.gray)
        for name in sorted(set(self._outputs) - {"noise"}):
            getattr(self._writer, f"add_{name}")(frame.t_us, getattr(frame, name))


class CompileNotice(event.Listener):
    """Says once why the first run is slow."""

    said = False

    def on_start(self, _: event.Event) -> None:
        if not self.said:
            self.said = True
            logging.warning(
                "Compiling for this machine: up to a minute, once for each new feature."
            )

    def on_end(self, _: event.Event) -> None:
        """Nothing to say."""


@contextmanager
def deferred_interrupt() -> Iterator[threading.Event]:
    """The first Ctrl-C sets the event, so that work can stop at a clean point; a second raises."""
    interrupted = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield interrupted
        return

    def on_interrupt(*_: Any) -> None:
        interrupted.set()
        signal.signal(signal.SIGINT, before)

    before = signal.signal(signal.SIGINT, on_interrupt)
    try:
        yield interrupted
    finally:
        signal.signal(signal.SIGINT, before)
