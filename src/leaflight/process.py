"""Settings for the whole process. The command line makes them; the library never does unasked."""

import ctypes
import platform

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4


def keep_freed_memory() -> None:
    """Have glibc's `malloc` reuse freed memory for the rest of this process, as the command line does.

    By default it hands large blocks back to the kernel, and each step on a CPU then pays again for the page faults of
    all its activations. Elsewhere than under glibc this does nothing.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, 2**30)
