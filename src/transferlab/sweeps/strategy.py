"""Samplers and pruners, as set up for studies of a few dozen trials."""

from optuna import pruners, samplers

from transferlab.paths import digest

# Optuna's default of ten would spend a third of a 30-trial study on random points.
STARTUP_TRIALS = 5


def sampler(kind: str, seed: int, slot: int) -> samplers.BaseSampler:
    """A new sampler for each trial, so that a study that stops and goes on draws the same."""
    seed = int(digest(seed, slot)[:8], 16)
    if kind == "gp":
        return samplers.GPSampler(seed=seed, n_startup_trials=STARTUP_TRIALS)
    if kind == "tpe":
        return samplers.TPESampler(seed=seed, n_startup_trials=STARTUP_TRIALS)
    return samplers.RandomSampler(seed)


def pruner(kind: str) -> pruners.BasePruner:
    return pruners.MedianPruner(STARTUP_TRIALS) if kind == "median" else pruners.NopPruner()


def first_judged_epoch(frozen: int, epochs: int, settling: int) -> int:
    """Past the frozen phase and warm-up, and a third of the way through the rest."""
    return max(settling + 1, frozen + -(-epochs // 3))
