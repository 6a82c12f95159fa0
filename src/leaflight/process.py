"""Settings for the whole process. The command line makes them; the library never does unasked."""

import ctypes
import platform
import sys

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


def spare_timm_wandb() -> None:
    """Keep timm from importing wandb, which takes a quarter of a second. All other code can still import it.

    timm tries it for one helper of its own training script, and does without if it is missing.
    """
    if _NoWandbForTimm not in sys.meta_path:
        sys.meta_path.insert(0, _NoWandbForTimm)


class _NoWandbForTimm:
    @staticmethod
    def find_spec(name: str, path: object, target: object = None) -> None:
        importer = sys.modules.get("timm.utils.summary")
        # That module is being imported until its function is defined.
        if name == "wandb" and importer and not hasattr(importer, "update_summary"):
            raise ModuleNotFoundError(name=name)
