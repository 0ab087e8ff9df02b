"""Sorting more events than fit in memory."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from evreef_data.events import Events
from evreef_data.sequence import Sequence
from evreef_data.writer import SequenceWriter

RUN_EVENTS = 1 << 22


def sorted_on_disk(
    packets: Iterable[Events], size: tuple[int, int], scratch: Path, run_events: int = RUN_EVENTS
) -> Iterator[Events]:
    """A stable merge sort, whose sorted runs are sequences in a folder under `scratch`."""
    with TemporaryDirectory(dir=scratch) as folder, ExitStack() as files:
        paths: list[Path] = []
        for run in _runs(packets, run_events):
            paths.append(Path(folder, str(len(paths))))
            with SequenceWriter(paths[-1], size) as writer:
                writer.add_events(run.sorted())
        streams = [files.enter_context(Sequence(path)).stream for path in paths]
        done = [0] * len(streams)
        step = max(run_events // max(len(streams), 4), 1)
        while live := [i for i, stream in enumerate(streams) if done[i] < len(stream)]:
            until_us = min(
                streams[i].time_us(min(done[i] + step, len(streams[i])) - 1) for i in live
            )
            parts = []
            for i in live:
                first, done[i] = done[i], streams[i].index_at(until_us + 1)
                parts.append(streams[i].read(first, done[i]))
            yield Events.concatenate(parts).sorted()


def _runs(packets: Iterable[Events], run_events: int) -> Iterator[Events]:
    held, count = [], 0
    for packet in packets:
        held.append(packet)
        count += len(packet)
        if count >= run_events:
            yield Events.concatenate(held)
            held, count = [], 0
    if count:
        yield Events.concatenate(held)
