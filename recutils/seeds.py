"""Seeds for repeats."""

import numpy as np


def spawn_seeds(seed: int, count: int) -> list[int]:
    """Seeds for `count` repeats. Unlike `seed + 1` and so on, those of two seeds have none in common."""
    return [int(child.generate_state(1)[0]) for child in np.random.SeedSequence(seed).spawn(count)]
