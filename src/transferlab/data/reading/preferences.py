"""Narrowing down the readings that fit, without breaking a tie."""

from collections.abc import Callable


def best[T](readings: list[T], merit: Callable[[T], float]) -> list[T]:
    """Those of the highest merit. If merit is a test, those that pass it, or all if none does."""
    if len(readings) < 2:
        return readings
    highest = max(map(merit, readings))
    return [reading for reading in readings if merit(reading) == highest]
