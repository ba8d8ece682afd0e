"""Independent tasks over shared data: grids, restarts, folds and populations."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from joblib import Parallel, delayed

from recutils.threads import THREADS, one_blas_thread, progress

Shared = TypeVar("Shared")
Task = TypeVar("Task")
Result = TypeVar("Result")


def sweep(
    work: Callable[[Shared, Task], Result], shared: Shared, tasks: Iterable[Task], label: str
) -> list[Result]:
    """`work(shared, task)` for each task, in order. A task carries its own seed."""
    tasks = list(tasks)
    if len(tasks) == 1:
        return [work(shared, tasks[0])]
    # Kernels release the GIL, so threads run side by side with no copy of the data.
    with one_blas_thread():
        run = Parallel(n_jobs=THREADS, prefer="threads", return_as="generator")
        return list(progress(run(delayed(work)(shared, task) for task in tasks), label, len(tasks)))
