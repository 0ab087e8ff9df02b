"""What the simulator's benchmarks share."""

import platform
import re
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from evreef.settings import read_settings
from evreef.simulate import simulate, usable_cores
from evreef.take import Take
from evreef_data.events import Events
from evreef_sim.fidelity import half_pixel_us, pair_events


class Run(NamedTuple):
    stretches: list
    events: Events
    take: Take

    @property
    def flow_px_per_s(self):
        return np.mean(
            [
                np.hypot(*s.flow)[s.valid].mean() * 1e6 / (s.end.t_us - s.start.t_us)
                for s in self.stretches
            ]
        )

    def within(self, events, masks):
        """Which events lie on a pixel that their stretch's mask holds."""
        starts = [s.start.t_us for s in self.stretches]
        return np.array(masks)[np.searchsorted(starts, events.t, "right") - 1, events.y, events.x]


def run(stage=None, flight=None, threads=None, start_s=0, **options):
    """A take in memory, from `start_s` on.

    `stage` is a `Scene` in place of the one that the options name.
    """
    settings = read_settings(**options)
    take = Take(settings, threads=threads or usable_cores(), scene=stage, flight=flight)
    flown = (stretch for stretch in take.stretches() if stretch.start_us >= start_s * 1e6)
    stretches = list(take.simulator.record(flown))
    return Run(stretches, Events.concatenate(s.events for s in stretches), take)


def pairing(ours, reference):
    return pair_events(ours.events, reference.events, half_pixel_us(reference.flow_px_per_s))


def speed(threads=None, **options):
    """Times real time, from the first frame until the sequence is whole on disk."""
    with tempfile.TemporaryDirectory() as folder:
        report = simulate(read_settings(**options), Path(folder) / "run", threads=threads)
    return report.duration_s / report.recording_s


def hardware():
    info = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return f"{name[1] if name else platform.machine()}, {usable_cores()} cores"
