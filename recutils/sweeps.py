"""Independent tasks over shared data: grids, restarts, folds and populations."""

import atexit
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar
from functools import cache, partial
from typing import TYPE_CHECKING, TypeVar

from joblib import Parallel, delayed

from recutils.threads import THREADS, one_blas_thread, progress

if TYPE_CHECKING:
    from recutils.remote import Cluster

Shared = TypeVar("Shared")
Task = TypeVar("Task")
Result = TypeVar("Result")

SCHEDULER = "RECUTILS_SCHEDULER"  # the environment variable that sends a whole process's sweeps to Dask

_chosen: ContextVar["Cluster | None"] = ContextVar("cluster", default=None)
_in_task = ContextVar("in_task", default=False)


def sweep(
    work: Callable[[Shared, Task], Result], shared: Shared, tasks: Iterable[Task], label: str
) -> list[Result]:
    """`work(shared, task)` for each task, in order. A task carries its own seed."""
    tasks = list(tasks)
    if len(tasks) < 2 or _in_task.get():
        return [work(shared, task) for task in tasks]
    call: Callable[[Task], Result]
    if dask := _chosen.get() or _cluster_at(os.environ.get(SCHEDULER)):
        # Each of joblib's threads hands a task to the cluster and waits for it.
        call = partial(dask.run, partial(_as_task, work), dask.share(shared))
        run = Parallel(min(dask.slots(), len(tasks)), backend="threading", return_as="generator")
    else:
        # Kernels release the GIL, so threads run side by side with no copy of the data.
        call = partial(_as_task, work, shared)
        run = Parallel(THREADS, prefer="threads", return_as="generator")
    with one_blas_thread():
        return list(progress(run(delayed(call)(task) for task in tasks), label, len(tasks)))


@contextmanager
def cluster(address: str, timeout: float = 5) -> Iterator[None]:
    """Run the sweeps of this block on a Dask scheduler, which has `timeout` seconds to offer a worker."""
    with closing(_connect(address, timeout)) as dask:
        token = _chosen.set(dask)
        try:
            yield
        finally:
            _chosen.reset(token)


def _as_task(work: Callable[[Shared, Task], Result], shared: Shared, task: Task) -> Result:
    token = _in_task.set(True)
    try:
        with one_blas_thread():  # in another process too, or its sums would be taken in another order
            return work(shared, task)
    finally:
        _in_task.reset(token)


def _connect(address: str, timeout: float) -> "Cluster":
    try:
        from recutils.remote import Cluster
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError("Running on a cluster needs Dask: pip install distributed") from error
    return Cluster(address, timeout)


@cache
def _cluster_at(address: str | None) -> "Cluster | None":
    if not address:
        return None
    dask = _connect(address, timeout=10)
    atexit.register(dask.close)
    return dask
