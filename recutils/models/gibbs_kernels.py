"""The Gibbs sampler's loops over ratings."""

import numpy as np
from scipy.special import ndtr, ndtri

from recutils.models.lanes import LANES, add, dot, fma, load, splat, store
from recutils.threads import kernel

CHUNK = 128  # ratings gathered at a time, so that they stay in the first cache
_FEW = 12  # up to this many ratings, a system with one row a rating is the quicker to solve

# The normal distribution and its inverse as tables. A fourth root straightens the inverse's tail.
_GRID, _REACH = 2048, 6.0
_CDF = ndtr(np.linspace(-_REACH, _REACH, _GRID + 1))
_QUANTILE = ndtri((np.linspace(0, 1, _GRID + 1) ** 4).clip(1e-12, 1 - 1e-12))


@kernel
def _between(table: np.ndarray, share: float) -> float:
    place = min(max(share, 0.0), 1 - 1e-9) * _GRID
    cell = np.uintp(np.int32(place))
    return table[cell] + (place - np.int32(place)) * (table[cell + np.uintp(1)] - table[cell])


@kernel
def _cdf(z: float) -> float:
    return _between(_CDF, z * (0.5 / _REACH) + 0.5)


@kernel
def expect(means: np.ndarray, variances: np.ndarray, cuts: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The expected value of the level in which each normal variable falls."""
    expected = np.empty(len(means))
    for at in range(len(means)):
        sharpness, total = 1 / np.sqrt(variances[at]), values[0]
        for level in range(1, len(values)):
            total += (values[level] - values[level - 1]) * _cdf((means[at] - cuts[level]) * sharpness)
        expected[at] = total
    return expected


@kernel
def draw_latents(
    left: np.ndarray,
    right: np.ndarray,
    left_sharpness: np.ndarray,
    right_sharpness: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    levels: np.ndarray,
    cuts: np.ndarray,
    uniform: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each rating's latent value, drawn between the cuts of its level, and its squared error."""
    latents, errors = np.empty_like(uniform), np.empty_like(uniform)
    for row in range(len(left)):
        for at in range(np.uintp(starts[row]), np.uintp(starts[row + 1])):
            column = np.uintp(columns[at])
            latents[at] = dot(left, row, right, column)
            errors[at] = left_sharpness[row] * right_sharpness[column]
    for at in range(len(latents)):
        mean, sharpness = latents[at], errors[at]
        low, high = (cuts[levels[at]] - mean) * sharpness, (cuts[levels[at] + 1] - mean) * sharpness
        share = _cdf(low) + uniform[at] * (_cdf(high) - _cdf(low))
        z = np.copysign(_between(_QUANTILE, np.sqrt(np.sqrt(min(share, 1 - share)))), share - 0.5)
        error = min(max(z, low), high) / sharpness
        latents[at], errors[at] = mean + error, error * error
    return latents, errors


@kernel
def draw_vectors(
    vectors: np.ndarray,
    size: int,
    design: np.ndarray,
    own_sharpness: np.ndarray,
    other_sharpness: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    latents: np.ndarray,
    rng: np.random.Generator,
    heat: float,
    x: np.ndarray,
    system: np.ndarray,
) -> None:
    """Replace each row, the mean of a prior with unit covariance, by a draw from its posterior.

    A row of `design` holds `size` regressors and then an offset. `heat` scales the draw's noise.
    `x` and `system` are scratch space. A row with no ratings stays at its mean.
    """
    width = design.shape[1]
    for row in range(len(vectors)):
        first, count = starts[row], starts[row + 1] - starts[row]
        if count == 0:
            continue
        few = count <= min(_FEW, size)
        if not few:
            for j in range(size):
                for lane in range(width // LANES):
                    store(system, j, lane * LANES, splat(0))
                system[j, j], system[j, size] = 1, vectors[row, j]
        for done in range(0, count, CHUNK):
            gathered = min(CHUNK, count - done)
            for n in range(gathered):
                at = np.uintp(first + done + n)
                other = np.uintp(columns[at])
                weight = own_sharpness[row] * other_sharpness[other]
                for lane in range(width // LANES):
                    store(x, n, lane * LANES, fma(splat(weight), load(design, other, lane * LANES), splat(0)))
                x[n, size] = weight * (latents[at] - design[other, size])
            if not few:
                _add_gram(system, x, gathered, size)
        if few:  # a draw from the prior, corrected for the ratings (Bhattacharya et al. 2016)
            for j in range(size):
                vectors[row, j] += heat * rng.standard_normal()
            for n in range(count):
                system[n, count] = x[n, size] - dot(x, n, vectors, row) - heat * rng.standard_normal()
                x[n, size] = 0
                for m in range(n + 1):
                    system[m, n] = dot(x, m, x, n) + (m == n)
        unknowns = count if few else size
        _eliminate(system, unknowns)
        if not few:
            for j in range(size):
                system[j, size] += np.sqrt(system[j, j]) * heat * rng.standard_normal()
        for j in range(unknowns - 1, -1, -1):
            solved = system[j, unknowns] / system[j, j]
            for i in range(j):
                system[i, unknowns] -= system[i, j] * solved
            if few:
                add(vectors, row, solved, x, j)
            else:
                vectors[row, j] = solved


@kernel
def _add_gram(system: np.ndarray, x: np.ndarray, count: int, size: int) -> None:
    """Add the upper triangle of `x[:count].T @ x[:count]`, in tiles of eight rows held in registers."""
    for top in range(0, size, 8):
        for lane in range(top // LANES, x.shape[1] // LANES):
            at = lane * LANES
            a = b = c = d = e = f = g = h = splat(0)
            j = np.intp(np.uint32(top))  # known not to be negative, so indexing needs no test
            for n in range(count):
                line = load(x, n, at)
                a, b = fma(splat(x[n, j]), line, a), fma(splat(x[n, j + 1]), line, b)
                c, d = fma(splat(x[n, j + 2]), line, c), fma(splat(x[n, j + 3]), line, d)
                e, f = fma(splat(x[n, j + 4]), line, e), fma(splat(x[n, j + 5]), line, f)
                g, h = fma(splat(x[n, j + 6]), line, g), fma(splat(x[n, j + 7]), line, h)
            for step, sums in enumerate((a, b, c, d, e, f, g, h)):
                store(system, top + step, at, fma(splat(1), sums, load(system, top + step, at)))


@kernel
def _eliminate(system: np.ndarray, size: int) -> None:
    """Gaussian elimination on the upper triangle of a symmetric system whose right side is column `size`."""
    for j in range(size):
        pivot = splat(np.float32(-1) / system[j, j])
        for lane in range((j + 1) // LANES, size // LANES + 1):
            at = lane * LANES
            line = fma(pivot, load(system, j, at), splat(0))
            for i in range(j + 1, min(size, at + LANES)):
                store(system, i, at, fma(splat(system[j, np.uintp(i)]), line, load(system, i, at)))
