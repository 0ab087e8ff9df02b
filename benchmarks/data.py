"""Speed and size of the data library on one core, beside its peers.

    python benchmarks/data.py [--sequence SEQ] [--only read,encode,write,large,convert]

tonic, evlib and eWiz run too if importable. Without --sequence the data are made up:
346x260, 60,000 events in each 50 ms at random pixels, and flow over a rough relief at 20 Hz.
"""

import argparse
import importlib.util
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import hdf5plugin
import numpy as np
from scipy.ndimage import gaussian_filter

from evreef_data import Events, Sequence, SequenceWriter, encoders
from evreef_export.convert import convert
from evreef_export.source import Options

WIDTH, HEIGHT, WINDOW_EVENTS, WINDOW_US, BINS = 346, 260, 60_000, 50_000, 5
OPEN_AND_READ = """
import sys, time
from evreef_data import Sequence
began = time.perf_counter()
with Sequence(sys.argv[1]) as sequence:
    middle = (sequence.start_us + sequence.end_us) // 2
    sequence.events(middle, middle + 50_000)
took = time.perf_counter() - began
print(took, open("/proc/self/status").read().partition("VmHWM:")[2].split()[0])
"""


def seconds(work: Callable[[], Any], repeats: int = 5) -> float:
    """The median, after one run to warm up."""
    times = []
    for _ in range(repeats + 1):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return statistics.median(times[1:])


def show(name: str, value: float, unit: str) -> None:
    print(f"{name:<54}{value:>10.4g} {unit}", flush=True)


def installed(name: str) -> bool:
    found = importlib.util.find_spec(name) is not None
    if not found:
        print(f"({name} is not installed)")
    return found


def random_events(rng: np.random.Generator, windows: int) -> Events:
    n = windows * WINDOW_EVENTS
    t = np.sort(rng.integers(windows * WINDOW_US, size=n))
    return Events(rng.integers(WIDTH, size=n), rng.integers(HEIGHT, size=n), t, rng.random(n) < 0.5)


def make_sequence(path: Path) -> None:
    rng = np.random.default_rng(0)
    y, x = np.indices((HEIGHT, WIDTH))

    def blur(sigma: float) -> Any:
        return gaussian_filter(rng.normal(size=x.shape), sigma)

    with SequenceWriter(path, (WIDTH, HEIGHT)) as writer:
        writer.add_events(random_events(rng, 80))
        for i in range(81):
            depth = 2 + 6 * blur(10) + 0.15 * blur(1.5) - 0.5 * (blur(6) > 0.05)
            flow = np.stack(((8 + 0.004 * x) / depth + 0.003 * y, 1 / depth - 0.003 * x))
            writer.add_gray(i * WINDOW_US, (128 + 100 * blur(1)).clip(0, 255).astype(np.uint8))
            writer.add_flow(i * WINDOW_US, np.rint(flow * 256) / 256, x + flow[0] < WIDTH - 0.5)


def read(path: Path, scratch: Path) -> None:
    with Sequence(path) as sequence:
        rng = np.random.default_rng(1)
        starts = rng.integers(sequence.start_us, sequence.end_us - 3 * WINDOW_US, 150).tolist()
        frames = rng.integers(len(sequence.frame_t_us) - 1, size=len(starts)).tolist()
        show("events in a window", sequence.event_count / sequence.duration_s * WINDOW_US / 1e6, "")
        for name, work in {
            "random windows: events": lambda: [
                len(sequence.events(t, t + WINDOW_US)) for t in starts
            ],
            "random windows: events, gray, flow": lambda: [
                sequence.window(t, t + WINDOW_US).end_us for t in starts
            ],
            "random frame intervals: events, gray, flow": lambda: [
                sequence.window_by_frame(i).end_us for i in frames
            ],
        }.items():
            show(name, len(starts) / seconds(work), "a second")
    if installed("ewiz"):
        from ewiz.data.readers import ReaderFlow

        reader = ReaderFlow(str(path), "time")
        took = seconds(lambda: [len(reader[t // 1000 : t // 1000 + 50]) for t in starts[:40]], 3)
        show("random windows: eWiz on the same files", 40 / took, "a second")
        reader.events_file.close()


def encode(path: Path, scratch: Path) -> None:
    with Sequence(path) as sequence:
        events, size = sequence.events_by_index(WINDOW_EVENTS, 2 * WINDOW_EVENTS), (WIDTH, HEIGHT)
    works: dict[str, Callable[[], Any]] = {
        "gaussian": lambda: encoders.gaussian(events, *size, BINS),
        "count": lambda: encoders.count(events, *size, BINS),
        "voxel grid": lambda: encoders.voxel_grid(events, *size, BINS),
        "time surface": lambda: encoders.time_surface(events, *size),
    }
    if installed("tonic"):
        import tonic.transforms as tonic

        records = events.to_records()
        works["tonic frame"] = lambda: tonic.ToFrame((*size, 2), n_time_bins=BINS)(records)
        works["tonic voxel grid"] = lambda: tonic.ToVoxelGrid((*size, 2), BINS)(records)
    if installed("evlib"):
        import evlib.representations as evlib
        import polars

        t, p = events.t.astype("timedelta64[us]"), np.where(events.p, 1, -1).astype(np.int8)
        x, y = events.x.astype(np.int16), events.y.astype(np.int16)
        table = polars.DataFrame({"x": x, "y": y, "t": t, "polarity": p})
        works["evlib voxel grid (sparse)"] = lambda: evlib.create_voxel_grid(
            table, HEIGHT, WIDTH, BINS
        )
    for name, work in works.items():
        show(f"encode: {name}", len(events) / seconds(work, 40) / 1e6, "M events/s")


def write(path: Path, scratch: Path) -> None:
    with Sequence(path) as sequence:
        assert sequence.gray and sequence.flows
        t_us = sequence.gray.t_us[:81].tolist()
        windows = [sequence.window_by_frame(i) for i in range(len(t_us) - 1)]
        show(
            "size of an event",
            (path / "events.hdf5").stat().st_size / sequence.event_count,
            "bytes",
        )
        show(
            "size of a flow frame",
            (path / "flow.hdf5").stat().st_size / len(sequence.flows) / 1e3,
            "kB",
        )
    events = Events.concatenate(window.events for window in windows)

    def ours(frames: bool) -> None:
        with SequenceWriter(scratch / "written", (WIDTH, HEIGHT), force=True) as writer:
            for w in windows:
                writer.add_events(w.events)
                if frames and w.gray is not None and w.flow is not None and w.valid is not None:
                    writer.add_gray(w.start_us, w.gray[0])
                    writer.add_flow(w.start_us, w.flow, w.valid)

    def plain() -> None:
        with h5py.File(scratch / "plain.h5", "w") as file:
            for name, column in zip("xytp", events.columns, strict=True):
                file.create_dataset(name, data=column, **hdf5plugin.Blosc("blosclz", 9))
            file["index"] = np.searchsorted(events.t, np.arange(0, events.t[-1], 1000))

    show("write with indexes", len(events) / seconds(lambda: ours(False)) / 1e6, "M events/s")
    show(
        "write: h5py with eWiz's filter, all at once",
        len(events) / seconds(plain) / 1e6,
        "M events/s",
    )
    recorded_s = (t_us[-1] - t_us[0]) / 1e6
    show(
        "write with gray and flow",
        seconds(lambda: ours(True)) / recorded_s * 1e3,
        "ms a recorded second",
    )


def large(path: Path, scratch: Path) -> None:
    second = random_events(np.random.default_rng(2), 20)
    for count in (5_000_000, 500_000_000):
        folder = scratch / "large"
        with SequenceWriter(folder, (WIDTH, HEIGHT), force=True) as writer:
            for i in range(-(-count // len(second))):
                writer.add_events(Events(second.x, second.y, second.t + i * 1_000_000, second.p))
        command = [sys.executable, "-c", OPEN_AND_READ, str(folder)]
        runs = [subprocess.check_output(command).split() for _ in range(5)]
        took_s, peak_kb = np.median(np.array(runs, float), axis=0)
        show(f"open {count // 10**6} M events and read a window", took_s * 1e3, "ms")
        show("  peak memory of the process", peak_kb / 1e3, "MB")


def conversion(path: Path, scratch: Path) -> None:
    events = random_events(np.random.default_rng(3), 40)
    x, y, t, p = (column.astype(np.uint32) for column in events.columns)
    dat = np.column_stack((t, x | y << 14 | p << 28))
    (scratch / "a.dat").write_bytes(b"% Version 2\n\0\x08" + dat.tobytes())
    firsts = np.flatnonzero(np.diff(t >> 6, prepend=-1))
    words = np.insert(p << 28 | (t & 63) << 22 | x << 11 | y, firsts, 8 << 28 | t[firsts] >> 6)
    (scratch / "a.raw").write_bytes(b"% evt 2.0\n% end\n" + words.tobytes())
    rows = zip((t / 1e6).tolist(), x.tolist(), y.tolist(), p.tolist(), strict=True)
    (scratch / "a.txt").write_text("".join(f"{a:.6f} {b} {c} {d}\n" for a, b, c, d in rows))
    options = Options(sensor_size=(WIDTH, HEIGHT))
    for name in ("a.dat", "a.raw", "a.txt"):
        took = seconds(
            lambda name=name: convert(scratch / name, scratch / "c", options, force=True), 3
        )
        show(f"convert {Path(name).suffix}", len(events) / took / 1e6, "M events/s")


def main() -> None:
    parts = {"read": read, "encode": encode, "write": write, "large": large, "convert": conversion}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sequence", type=Path, help="a 346x260 sequence with gray and flow")
    parser.add_argument("--only", default=",".join(parts))
    arguments = parser.parse_args()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        if arguments.sequence is None:
            make_sequence(scratch / "made")
        for name in arguments.only.split(","):
            parts[name](arguments.sequence or scratch / "made", scratch)


if __name__ == "__main__":
    main()
