"""What every importer gives, and where it puts its events."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from evreef_data.camera import Camera
from evreef_data.errors import InputError
from evreef_data.events import Events
from evreef_data.writer import SequenceWriter

PACKET_EVENTS = 1 << 19


@dataclass(frozen=True, kw_only=True)
class Options:
    """What a file may leave open."""

    sensor_size: tuple[int, int] | None = None  # Width, height.
    time_unit: str | None = None  # Of text files.
    columns: str | None = None  # Of text files, such as "x,y,p,t".
    topic: str | None = None  # Of a bag's events.
    image_topic: str | None = None
    flow_topic: str | None = None
    mend: bool = True  # Whether the events of Stonefish's bridge are moved to their true times.
    side: str = "left"  # Of stereo datasets.
    flow_ms: float | None = None  # The length of BlinkFlow's flow windows.
    flow_scale: tuple[float, float] = (1.0, 1.0)  # These three mend a sequence.
    shift_events_us: int = 0
    shift_flow_us: int = 0


class Read(Protocol):
    def __call__(self, writer: SequenceWriter, /) -> Iterator[Events]:
        """Yield events in packets, in any order, and give everything else to the writer.

        If events turn out to be unsorted across packets, this is called again with a new writer.
        """


@dataclass(frozen=True)
class Source:
    format: str
    read: Read
    size: tuple[int, int] | None = None  # Width and height, if the file states them.
    camera: Camera | None = None
    event_count: int | None = None  # For the progress bar.
    props: dict[str, Any] = field(default_factory=dict)


def row_blocks(count: int, read: Callable[[slice], Events]) -> Iterator[Events]:
    return (read(slice(i, i + PACKET_EVENTS)) for i in range(0, count, PACKET_EVENTS))


def record_blocks(path: Path, offset: int, dtype: Any) -> Iterator[NDArray[Any]]:
    """The fixed-size records from `offset` to the end of a file."""
    size = np.dtype(dtype).itemsize
    if spare := (path.stat().st_size - offset) % size:
        raise InputError(f"{path}: truncated: its last record has {spare} of {size} bytes")
    with path.open("rb") as file:
        file.seek(offset)
        while len(block := np.fromfile(file, dtype, PACKET_EVENTS)):
            yield block


class Unwrapper:
    """Counts on when a clock of so many bits rolls over, from one packet to the next."""

    def __init__(self, bits: int) -> None:
        self._period = 1 << bits
        self._last: int | None = None

    def __call__(self, ticks: NDArray[Any]) -> NDArray[np.int64]:
        ticks = ticks.astype(np.int64)
        if len(ticks):
            turns, last = divmod(int(ticks[0]) if self._last is None else self._last, self._period)
            jumps = np.diff(ticks, prepend=last)
            if np.abs(jumps).max() > self._period // 2:
                ticks -= np.rint(jumps / self._period).astype(np.int64).cumsum() * self._period
            ticks += turns * self._period
            self._last = int(ticks[-1])
        return ticks
