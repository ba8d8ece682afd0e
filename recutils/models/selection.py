"""Kernels that turn rows of scores into lists and ranks."""

import numpy as np

from recutils.threads import kernel

NO_OPINION = np.float32(-1e30)  # scores at or under this stand for NaN; -inf means never recommend
_CHUNK = 32


@kernel
def settle(
    scores: np.ndarray, last_resort: np.ndarray, users: np.ndarray, starts: np.ndarray, seen: np.ndarray
) -> None:
    """Put each item's `last_resort` score in place of NaN, and hide the items that each user has seen."""
    for row in range(len(scores)):
        line = scores[row]
        for item in range(len(line)):
            line[item] = line[item] if line[item] == line[item] else last_resort[item]
        if users[row] >= 0:
            for at in range(starts[users[row]], starts[users[row] + 1]):
                line[seen[at]] = -np.inf


@kernel
def best_of_rows(scores: np.ndarray, precedence: np.ndarray, items: np.ndarray, best: np.ndarray) -> None:
    """Fill `items` and `best` (which starts at -inf) with each row's top. Low `precedence` wins a tie."""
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
            for item in range(start, min(start + _CHUNK, len(line))):
                score = line[np.uintp(item)]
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
