"""Scoring pairs in parallel when one member of each pair, the query, is costly to prepare."""

from collections.abc import Callable

import numpy as np

from recutils.threads import in_blocks


def in_query_blocks(
    work: Callable[[np.ndarray, np.ndarray], np.ndarray],
    queries: np.ndarray,
    targets: np.ndarray,
    workspace_size: int,
) -> np.ndarray:
    """Call `work(queries, targets)` on blocks of the pairs sorted by query, so each query is prepared once.

    `work` returns an array whose last axis runs over its pairs, and the results come back in the pairs'
    original order. Each call sets up a workspace, so a larger `workspace_size` gives larger blocks.
    """
    n_pairs = len(queries)
    # Distinct keys give a stable order from NumPy's fastest sort.
    order = np.argsort(queries.astype(np.int64) * n_pairs + np.arange(n_pairs))
    queries = queries[order].astype(np.int32)
    targets = targets[order].astype(np.int32)
    first_pairs = np.flatnonzero(np.diff(queries, prepend=-1))
    edges = np.append(first_pairs, n_pairs)

    def work_on_block(start: int, stop: int) -> np.ndarray:
        pairs = slice(edges[start], edges[stop])
        return work(queries[pairs], targets[pairs])

    queries_per_block = max(64, workspace_size // 128)
    blocks = in_blocks(work_on_block, len(first_pairs), queries_per_block, "predicting")
    sorted_results = np.concatenate(blocks, axis=-1)
    results = np.empty_like(sorted_results)
    results[..., order] = sorted_results
    return results
