"""How much memory this process may use, and how the tasks of a sweep share it.

A task reserves memory when it asks for it, and keeps it until it ends. If the other tasks leave too little,
it does not wait there, since it may hold a lock that they need: before Python 3.12, every `cached_property`
holds one. It is stopped, waits with nothing in hand, and starts again with the memory already reserved.
"""

import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path, PurePosixPath
from typing import TypeVar
from weakref import WeakValueDictionary

import psutil

Result = TypeVar("Result")


def memory_limit() -> float:
    """The bytes that this process may use: the least that the machine, its cgroups and `ulimit` allow."""
    return min([psutil.virtual_memory().total, *_cgroup_limits(Path("/")), *_left_under_process_limits()])


@cache
def _cgroup_limits(root: Path) -> list[int]:
    """The limits that a container or a batch system has set, on this process's cgroup or on one above it."""
    try:
        memberships = (root / "proc/self/cgroup").read_text(errors="replace").splitlines()
    except OSError:
        return []
    limits = []
    for membership in memberships:
        _, controllers, path = membership.split(":", 2)
        if not controllers:  # version 2
            mount, file = root / "sys/fs/cgroup", "memory.max"
        elif "memory" in controllers.split(","):  # version 1
            mount, file = root / "sys/fs/cgroup/memory", "memory.limit_in_bytes"
        else:
            continue
        own = PurePosixPath(path.lstrip("/"))
        for cgroup in (own, *own.parents):
            with suppress(OSError, ValueError):  # a container hides some cgroups, and "max" is no limit
                limits.append(int((mount / cgroup / file).read_text()))
    return limits


def _left_under_process_limits() -> list[int]:
    """What is left under `ulimit -v` and `ulimit -d`, of which the libraries alone take a gigabyte or so."""
    if sys.platform != "linux":
        return []
    import resource

    left = []
    for kind, usage in ((resource.RLIMIT_AS, "vms"), (resource.RLIMIT_DATA, "data")):
        limit, _ = resource.getrlimit(kind)
        if limit != resource.RLIM_INFINITY:
            used = getattr(psutil.Process().memory_info(), usage)
            left.append(max(0, limit - used))
    return left


class _NoRoom(BaseException):
    """Stops a task that has to wait for memory. It is no `Exception`, so that the task does not catch it."""

    def __init__(self, size: float) -> None:
        self.size = size


class _Reservations:
    """The bytes that each running task of one sweep has reserved in this process, by the task's thread."""

    def __init__(self) -> None:
        self._sizes: dict[int, float] = {}
        self._changed = threading.Condition()
        self._allowance: float | None = None

    def allowance(self) -> float:
        """Half of the limit. It is measured once, so that one task's use never gets another refused."""
        with self._changed:
            if self._allowance is None:
                self._allowance = memory_limit() / 2
            return self._allowance

    def try_to_reserve(self, size: float) -> bool:
        """Raise this task's reservation to `size` bytes, if the other tasks leave room for that."""
        task = threading.get_ident()
        with self._changed:
            if size <= self._sizes.get(task, 0):
                return True
            others = sum(reserved for other, reserved in self._sizes.items() if other != task)
            if others + size > self.allowance():
                return False
            self._sizes[task] = size
            return True

    def wait_to_reserve(self, size: float) -> None:
        """Wait until `size` bytes are free, and reserve them. They must be within the allowance."""
        with self._changed:
            self._changed.wait_for(lambda: self.try_to_reserve(size))

    def release(self) -> None:
        """Give up this task's reservation."""
        with self._changed:
            if self._sizes.pop(threading.get_ident(), 0):
                self._changed.notify_all()


# Each sweep has reservations of its own, so a sweep never waits for a task that is waiting for that sweep.
_by_sweep: WeakValueDictionary[str, _Reservations] = WeakValueDictionary()
_by_sweep_lock = threading.Lock()
_current: ContextVar[_Reservations | None] = ContextVar("reservations", default=None)


def allowance() -> float:
    """The bytes that one piece of work, or all the running tasks of a sweep together, may ask for."""
    reservations = _current.get()
    return reservations.allowance() if reservations else memory_limit() / 2


def reserve(size: float) -> None:
    """In a sweep's task, reserve `size` bytes, which are within the allowance. Its largest request counts."""
    reservations = _current.get()
    if reservations and not reservations.try_to_reserve(size):
        raise _NoRoom(size)


def run_when_memory_allows(task: Callable[[], Result], sweep_id: str) -> Result:
    """Run a task of a sweep. If it asks for memory that the others hold, run it again once that is free."""
    with _by_sweep_lock:
        reservations = _by_sweep.setdefault(sweep_id, _Reservations())
    token = _current.set(reservations)
    try:
        while True:
            try:
                return task()
            except _NoRoom as stop:
                size = stop.size
            reservations.release()
            reservations.wait_to_reserve(size)
    finally:
        reservations.release()
        _current.reset(token)
