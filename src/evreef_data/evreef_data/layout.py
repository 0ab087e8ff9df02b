"""The names of a sequence's files and datasets."""

from pathlib import Path
from typing import NamedTuple

FORMAT_VERSION = 1
MAX_SPAN_US = 24 * 3600 * 1_000_000  # The index tables hold a row for every millisecond.

PROPS = "props.json"
EVENTS = "events.hdf5"
TRAJECTORY = "trajectory.tum"
VELOCITIES = "velocities.npz"
IMU = "imu.npz"

EVENT_COLUMNS = ("events/x", "events/y", "events/time", "events/polarity")
NOISE = "events/noise"


class Stream(NamedTuple):
    """One kind of frame: `stem`.hdf5 holds `dataset`, `time` and `time_offset`."""

    stem: str
    dataset: str

    @property
    def file(self) -> str:
        return f"{self.stem}.hdf5"


GRAY = Stream("gray", "gray_images")
FLOW = Stream("flow", "flows")
COLOUR = Stream("rgb", "rgb_images")
DEPTH = Stream("depth", "depths")
INSTANCES = Stream("instances", "instances")
INDEXED = (GRAY, FLOW)  # These also hold time_to_`stem` and `stem`_to_events.


def is_sequence(path: Path) -> bool:
    return (path / PROPS).is_file() and (path / EVENTS).is_file()
