"""Independent tasks over shared data: grids, restarts, folds and populations."""

import atexit
import os
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar
from functools import cache, partial
from typing import TYPE_CHECKING, TypeVar

from joblib import Parallel, delayed

from recutils.memory import run_when_memory_allows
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
    """Run independent tasks over shared data, in parallel.

    The tasks run on local threads by default. They go to a Dask cluster inside `with cluster(address):`, or
    when `RECUTILS_SCHEDULER` is set. A sweep of one task, or one inside another's task, runs in the calling
    thread. A task whose model does not fit in memory beside the others' is stopped, and started again when
    there is room.

    Args:
        work: Called as `work(shared, task)` for each task. It must not change `shared`.
        shared: The data that every task needs. On a cluster it is sent to each worker once.
        tasks: What differs between the calls, such as settings. A task that draws random numbers should
            carry its own seed, so that its result does not depend on where it runs.
        label: The text of the progress bar.

    Returns:
        Each task's result, in the order of the tasks.
    """
    tasks = list(tasks)
    if len(tasks) < 2 or _in_task.get():
        return [work(shared, task) for task in tasks]
    as_task = partial(_as_task, uuid.uuid4().hex, work)
    call: Callable[[Task], Result]
    if dask := _chosen.get() or _cluster_at(os.environ.get(SCHEDULER)):
        # Each of joblib's threads hands a task to the cluster and waits for it.
        shared_name = dask.share(shared)
        call = partial(dask.run, as_task, shared_name)
        threads = min(dask.tasks_in_flight(), len(tasks))
        run = Parallel(threads, backend="threading", return_as="generator")
    else:
        # Kernels release the GIL, so threads run side by side with no copy of the data.
        call = partial(as_task, shared)
        run = Parallel(THREADS, prefer="threads", return_as="generator")
    with one_blas_thread():
        results = run(delayed(call)(task) for task in tasks)
        return list(progress(results, label, len(tasks)))


@contextmanager
def cluster(address: str, timeout: float = 5) -> Iterator[None]:
    """Run the grids, restarts, folds and populations of a `with` block on a Dask cluster.

    This needs the `dask` extra, and the same version of recutils on the scheduler and the workers. They
    receive your ratings, so keep them on a network that you trust.

    Args:
        address: The scheduler's address, such as `"tcp://127.0.0.1:8786"`.
        timeout: How many seconds to wait for the scheduler, and then for its first worker.

    Raises:
        ConnectionError: The scheduler does not answer in time, or has no workers.
        ModuleNotFoundError: Dask is not installed.
    """
    with closing(_connect(address, timeout)) as dask:
        token = _chosen.set(dask)
        try:
            yield
        finally:
            _chosen.reset(token)


def _as_task(sweep_id: str, work: Callable[[Shared, Task], Result], shared: Shared, task: Task) -> Result:
    token = _in_task.set(True)
    try:
        with one_blas_thread():  # in another process too, or its sums would be taken in another order
            return run_when_memory_allows(partial(work, shared, task), sweep_id)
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
