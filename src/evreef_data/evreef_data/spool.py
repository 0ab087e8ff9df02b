"""Compressing and writing chunks in the background."""

import os
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evreef_data.chunks import ChunkFile, Codec, Packed, pack

MAX_QUEUED_BYTES = 48 << 20
MAX_THREADS = 8

Parts = dict[str, tuple[NDArray[Any], Codec]]  # A chunk for each of several datasets.


class Spool:
    """Many threads compress. One writes, in order, so that a file's bytes never depend on luck."""

    def __init__(self, folder: Path, shown_as: Path, threads: int | None) -> None:
        self.files: dict[str, ChunkFile] = {}
        self._folder, self._shown_as = folder, shown_as
        self._queue: deque[tuple[Future[None], int]] = deque()
        self._queued_bytes = 0
        self._packers = ThreadPoolExecutor(threads or min(os.cpu_count() or 1, MAX_THREADS))
        self._scribe = ThreadPoolExecutor(1)

    def add(self, file: str, parts: Parts, rows: int) -> None:
        """Take over the arrays. Blocks while the queue is full."""
        while self._queue and (self._queued_bytes > MAX_QUEUED_BYTES or self._queue[0][0].done()):
            self._wait()
        packed = self._packers.submit(
            lambda: {name: pack(array, codec, rows) for name, (array, codec) in parts.items()}
        )
        size = sum(array.nbytes for array, _ in parts.values())
        self._queue.append((self._scribe.submit(self._store, file, packed), size))
        self._queued_bytes += size

    def finish(self, last_work: Callable[[], None]) -> None:
        """Write what is queued, do the last work on `files`, and close them."""

        def close() -> None:
            last_work()
            while self.files:
                self.files.popitem()[1].close()

        while self._queue:
            self._wait()
        self._scribe.submit(close).result()  # There, Ctrl-C cannot land inside HDF5's callbacks.

    def stop(self) -> None:
        """Drop what is queued, and let go of threads and files."""
        self._scribe.shutdown(cancel_futures=True)
        self._packers.shutdown(cancel_futures=True)
        for file in self.files.values():
            with suppress(OSError, RuntimeError):
                file.close()

    def _wait(self) -> None:
        try:
            self._queue[0][0].result()  # A failed write stays at the head, and fails `finish` too.
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self._shown_as)) from None
        self._queued_bytes -= self._queue.popleft()[1]

    def _store(self, name: str, packed: Future[dict[str, Packed]]) -> None:
        if name not in self.files:
            self.files[name] = ChunkFile(self._folder / name)
        for dataset, chunk in packed.result().items():
            self.files[name].append(dataset, chunk)


class Chunker:
    """Cuts columns that arrive in any lengths into chunks of one length."""

    def __init__(
        self, size: int, dtypes: tuple[Any, ...], emit: Callable[[list[NDArray[Any]], int], None]
    ) -> None:
        self.count = 0
        self._size, self._emit = size, emit
        self._chunks = [np.empty(size, dtype) for dtype in dtypes]

    def add(self, *columns: NDArray[Any]) -> None:
        done = 0
        while done < len(columns[0]):
            filled = self.count % self._size
            rows = min(self._size - filled, len(columns[0]) - done)
            for chunk, column in zip(self._chunks, columns, strict=True):
                chunk[filled : filled + rows] = column[done : done + rows]
            if filled + rows == self._size:
                self._emit(self._chunks, self._size)
                self._chunks = [np.empty_like(chunk) for chunk in self._chunks]
            done += rows
            self.count += rows

    def flush(self) -> None:
        filled = self.count % self._size
        for chunk in self._chunks:
            chunk[filled:] = 0
        self._emit(self._chunks, filled)
