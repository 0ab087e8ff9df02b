"""Writing a flight's poses, velocities and IMU samples as it goes."""

import numpy as np

from evreef_data.events import US_PER_S
from evreef_data.poses import Trajectory
from evreef_data.writer import SequenceWriter
from evreef_sim.imu import Imu, ImuSamples

LEAST_POSE_HZ = 100
BLOCK_US = 10_000_000
_SAME_TIME_S = 1e-9


class PoseLog:
    """Writes a pose at each of the path's rows and at each frame, in blocks, from time 0."""

    def __init__(self, writer: SequenceWriter, imu: Imu) -> None:
        self._writer, self._imu = writer, imu
        self._rows = [np.empty((0, 8))]
        self._flown_s = -np.inf
        self._frames_us = [0]  # The first is where the next block starts.

    def add(self, piece: Trajectory, frame_us: int) -> None:
        """The next frame, and a piece of the path that reaches it. Pieces may overlap."""
        if piece.t_s[-1] > self._flown_s + _SAME_TIME_S:
            rows = np.column_stack([piece.t_s, piece.positions, piece.quaternions])
            self._rows.append(rows[piece.t_s > self._flown_s + _SAME_TIME_S])
            self._flown_s = piece.t_s[-1]
        self._frames_us.append(frame_us)
        if frame_us - self._frames_us[0] > BLOCK_US:
            rows = np.concatenate(self._rows)
            # A velocity needs the segment after its time as well.
            ready = np.searchsorted(self._frames_us, rows[-2, 0] * US_PER_S, "right")
            if ready > 1:
                self._write(rows, self._frames_us[:ready], is_last=False)
                self._frames_us = self._frames_us[ready - 1 :]
                kept = np.searchsorted(rows[:, 0], self._frames_us[0] / US_PER_S) - 2
                self._rows = [rows[max(kept, 0) :]]

    def finish(self) -> None:
        self._write(np.concatenate(self._rows), self._frames_us, is_last=True)
        self._write_imu(self._imu.finish())

    def _write(self, rows: np.ndarray, frames_us: list[int], *, is_last: bool) -> None:
        path = Trajectory(rows[:, 0], rows[:, 1:4], rows[:, 4:])
        start_us, end_us = frames_us[0], frames_us[-1]
        times_us = np.union1d(np.rint(path.t_s * US_PER_S).astype(np.int64), frames_us)
        times_us = times_us[(times_us >= start_us) & (times_us <= end_us)]
        if np.diff(times_us).max(initial=0) > US_PER_S / LEAST_POSE_HZ:
            step_us = US_PER_S // LEAST_POSE_HZ
            times_us = np.union1d(times_us, range(start_us + -start_us % step_us, end_us, step_us))
        t_s = times_us[: None if is_last else -1] / US_PER_S
        poses = Trajectory.from_matrices(t_s, path.matrices(t_s))
        self._writer.add_poses(poses, *path.velocities(t_s))
        if not is_last:  # The flight may yet be cut short before the later rows.
            rows = rows[: max(path.t_s.searchsorted(end_us / US_PER_S), 1)]
        self._write_imu(self._imu.feed(Trajectory(rows[:, 0], rows[:, 1:4], rows[:, 4:])))

    def _write_imu(self, samples: ImuSamples) -> None:
        flown = samples.t_us <= self._frames_us[-1]
        self._writer.add_imu(*(column[flown] for column in samples))
