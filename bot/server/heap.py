"""Give freed memory back to the system. An audit needs much of it, and only for a moment."""

import ctypes

_LIBC = ctypes.CDLL(None)
# Only glibc keeps so much, and only it has these calls. See mallopt(3) and malloc_trim(3).
_IS_GLIBC = hasattr(_LIBC, "gnu_get_libc_version")
_M_ARENA_MAX = -8


def share_between_threads() -> None:
    """Call it before any starts. Each would get a heap of its own, which hardly shrinks."""
    if _IS_GLIBC:
        _LIBC.mallopt(_M_ARENA_MAX, 1)


async def trim() -> None:
    if _IS_GLIBC:
        _LIBC.malloc_trim(0)
