"""Kernels that turn rows of scores into lists and ranks."""

import numpy as np

from recutils.threads import kernel

NO_OPINION = np.float32(-1e30)  # scores at or under this stand for NaN; -inf means never recommend
_CHUNK = 32


@kernel
def settle(
    scores: np.ndarray,
    first: int,
    cold: np.ndarray,
    last_resort: np.ndarray,
    users: np.ndarray,
    starts: np.ndarray,
    seen: np.ndarray,
) -> None:
    """In a tile that begins at item `first`, replace NaN and `cold` items' scores, and hide seen items."""
    width = scores.shape[1]
    cold, last_resort = cold[first : first + width], last_resort[first : first + width]
    for row in range(len(scores)):
        line = scores[row]
        for item in range(width):
            score, other = line[item], last_resort[item]
            line[item] = other if (score != score) | cold[item] else score
        if users[row] >= 0:
            for item in seen[starts[users[row]] : starts[users[row] + 1]]:
                if first <= item < first + width:
                    line[item - first] = -np.inf


@kernel
def best_of_rows(
    scores: np.ndarray, first: int, precedence: np.ndarray, items: np.ndarray, best: np.ndarray
) -> None:
    """Merge a tile into the top `items` and `best` scores (at first -inf). Low `precedence` wins ties."""
    last = items.shape[1] - 1
    for row in range(len(scores)):
        line, top, chosen = scores[row], best[row], items[row]
        for start in range(0, len(line), _CHUNK):
            bar = max(top[last], np.float32(-3e38))
            if start + _CHUNK <= len(line):  # one vector comparison rules out most chunks
                contenders = False
                for step in range(_CHUNK):
                    contenders |= line[np.uintp(start + step)] >= bar
                if not contenders:
                    continue
            for item in range(first + start, first + min(start + _CHUNK, len(line))):
                score = line[np.uintp(item - first)]
                if score < bar or (score == top[last] and precedence[item] > precedence[chosen[last]]):
                    continue
                at = last
                while at > 0 and (
                    score > top[at - 1]
                    or (score == top[at - 1] and precedence[item] < precedence[chosen[at - 1]])
                ):
                    top[at], chosen[at] = top[at - 1], chosen[at - 1]
                    at -= 1
                top[at], chosen[at] = score, item
                bar = max(top[last], bar)


@kernel
def places_in_rows(scores: np.ndarray, rows: np.ndarray, targets: np.ndarray, luck: np.ndarray) -> np.ndarray:
    """For each target score: how many in its row are above it and equal to it; the same in a sample, with
    one draw for each column of `luck`; and how many items the row offers.
    """
    places, pool = np.zeros((len(rows), 5), np.int64), np.empty(scores.shape[1], np.float32)
    for case in range(len(rows)):
        size, above, ties = 0, 0, 0
        for score in scores[rows[case]]:
            pool[size] = score
            size += score > -np.inf
            above += score > targets[case]
            ties += (score == targets[case]) & (score > -np.inf)
        places[case, 0], places[case, 1], places[case, 4] = above, ties, size
        for draw in range(min(luck.shape[1], size)):  # without replacement
            pick = draw + int(luck[case, draw] * (size - draw))
            places[case, 2] += pool[pick] > targets[case]
            places[case, 3] += pool[pick] == targets[case]
            pool[pick] = pool[draw]
    return places
