"""Memory for the forecasts of a large network."""

import ctypes
import platform

LARGE_NETWORK = 300  # stations
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # options of glibc's mallopt


def reuse_freed_memory(stations: int) -> None:
    """Let this process keep what it frees, for its next arrays.

    glibc hands every block of over 32 MB back to the kernel, which then has to map and clear each page of the next one.
    At 1,000 stations most arrays are that large, and this took half of a forecast's time.
    """
    if stations >= LARGE_NETWORK and platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, -1)
