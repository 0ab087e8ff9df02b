"""Sparing loops over frames the cost of fresh memory."""

from functools import cache

REUSED_BYTES = 16 << 20


@cache
def reuse_freed_memory() -> None:
    """Have glibc keep blocks of a few megabytes, which it would hand back and fault in again.

    Its threshold for that rises to the largest block ever freed (M_MMAP_THRESHOLD in mallopt(3)).
    This one is never touched, so it costs nothing with any other allocator.
    """
    bytes(REUSED_BYTES)
