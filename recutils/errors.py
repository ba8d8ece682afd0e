"""The two errors that callers tell apart, and the memory guard."""

import psutil


class DataError(ValueError):
    """Input is missing, malformed or ambiguous. The message names the cause and the fix."""


class NotApplicable(ValueError):
    """A method cannot run on this data. A study skips that part, gives the reason and goes on."""


def require_memory(size: float, work: str, instead: str) -> None:
    """Refuse work whose `size` bytes would take over half of this machine's memory."""
    limit = psutil.virtual_memory().total / 2
    if size > limit:
        raise NotApplicable(
            f"{work} needs {size / 1e9:,.1f} GB, over half of this machine's memory. Use {instead} instead."
        )
