"""What a dataset knows of a finished sequence: its checksums and statistics."""

import hashlib
from pathlib import Path

import msgspec
import numpy as np

RECORD = "record.json"
PREVIEW = "preview.jpg"

FLOW_EDGES_PX = 2.0 ** np.arange(-4, 8.01, 1 / 3)
RATE_EDGES_PER_S = 10.0 ** np.arange(3, 9.01, 1 / 6)
SAMPLED_FLOWS = 32
SAMPLED_STRIDE_PX = 4
PREVIEW_SIZE_PX = (1050, 400)


class Statistics(msgspec.Struct, frozen=True):
    """Those of flow are from a sample of frames and pixels. The outer bins are open."""

    duration_s: float
    frames: int
    events: int
    mean_flow_px: float
    valid_share: float
    flow_histogram: list[int]  # Valid pixels by the length of their flow.
    rate_histogram: list[int]  # Frame intervals by their events per second.


class Record(msgspec.Struct, frozen=True):
    made_as: str  # The recipe's fingerprint and the sequence's name.
    checksum: str  # Of the lines that `sha256sum` prints for the files.
    files: dict[str, str]
    bytes: int
    statistics: Statistics


def file_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_record(folder: Path, made_as: str) -> Record:
    """Adds the preview too."""
    statistics = _survey(folder)
    paths = sorted(folder.iterdir())
    files = {path.name: file_checksum(path) for path in paths}
    size = sum(path.stat().st_size for path in paths)
    record = Record(made_as, _joint_checksum(files), files, size, statistics)
    (folder / RECORD).write_bytes(msgspec.json.encode(record))
    return record


def intact_record(folder: Path, made_as: str) -> Record | None:
    """None if the sequence is missing, damaged or another. Reads every byte of it."""
    try:
        record = msgspec.json.decode((folder / RECORD).read_bytes(), type=Record)
        files = {name: file_checksum(folder / name) for name in record.files}
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
    return (
        record if (record.made_as, record.checksum) == (made_as, _joint_checksum(files)) else None
    )


def _joint_checksum(files: dict[str, str]) -> str:
    lines = "".join(f"{checksum}  {name}\n" for name, checksum in files.items())
    return hashlib.sha256(lines.encode()).hexdigest()


def _survey(folder: Path) -> Statistics:
    from evreef_data import Sequence, pictures
    from evreef_data.events import US_PER_S

    with Sequence(folder) as sequence:
        assert sequence.flows and sequence.gray
        t_us = sequence.frame_t_us
        firsts = sequence.gray.file["gray_to_events"][:]
        rates = np.diff(firsts) * US_PER_S / np.diff(t_us)
        lengths, shares = [], []
        thin = np.s_[..., ::SAMPLED_STRIDE_PX, ::SAMPLED_STRIDE_PX]
        for i in np.unique(np.linspace(0, len(t_us) - 2, SAMPLED_FLOWS).astype(int)):
            flow, valid, _ = sequence.flows.frame(i)
            lengths.append(np.hypot(*flow[thin])[valid[thin]])
            shares.append(valid.mean())
        length = np.concatenate(lengths)

        middle = (len(t_us) - 2) // 2
        flow, valid, _ = sequence.flows.frame(middle)
        events = sequence.events(int(t_us[middle]), int(t_us[middle + 1]))
        preview = pictures.tiled(
            [
                pictures.gray_picture((sequence.colour or sequence.gray)[middle]),
                pictures.events_picture(events, sequence.width, sequence.height),
                pictures.flow_picture(flow, valid),
            ]
        )
        preview.thumbnail(PREVIEW_SIZE_PX)
        preview.save(folder / PREVIEW, quality=75)
        return Statistics(
            duration_s=int(t_us[-1]) / US_PER_S,
            frames=len(t_us),
            events=sequence.event_count,
            mean_flow_px=round(float(length.mean()), 3) if length.size else 0.0,
            valid_share=round(float(np.mean(shares)), 4),
            flow_histogram=_histogram(length, FLOW_EDGES_PX),
            rate_histogram=_histogram(rates, RATE_EDGES_PER_S),
        )


def _histogram(values: np.ndarray, edges: np.ndarray) -> list[int]:
    return np.histogram(values.astype(float).clip(edges[0], edges[-1]), edges)[0].tolist()
