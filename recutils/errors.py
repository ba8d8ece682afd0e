"""The two errors that callers tell apart, and the memory guard."""

import psutil


class DataError(ValueError):
    """Input is missing, malformed or ambiguous.

    The message names the cause and the fix. This is a kind of `ValueError`.
    """


class NotApplicable(ValueError):
    """A method cannot run on this data, though the data is sound.

    For example, it needs times or attributes that the data lacks, or too much memory. A study that meets
    this error skips that part, gives the reason and goes on. This is a kind of `ValueError`.
    """


def require_memory(size: float, work: str, instead: str) -> None:
    """Raise `NotApplicable` if `size` bytes are over half of this machine's memory.

    The message names the `work` that needs them, and what to use `instead`.
    """
    limit = psutil.virtual_memory().total / 2
    if size > limit:
        raise NotApplicable(
            f"{work} needs {size / 1e9:,.1f} GB, over half of this machine's memory. Use {instead} instead."
        )
