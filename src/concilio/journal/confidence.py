"""How much a share of few trials can be trusted."""

from math import sqrt

Z = 1.96
"""For intervals of 95%."""


def wilson(share: float, trials: int, z: float = Z) -> tuple[float, float]:
    centre = share + z**2 / (2 * trials)
    spread = z * sqrt(share * (1 - share) / trials + z**2 / (4 * trials**2))
    low, high = ((centre + sign * spread) / (1 + z**2 / trials) for sign in (-1, 1))
    return round(max(0.0, low), 6), round(min(1.0, high), 6)


def above_chance(low: float) -> bool:
    """Whether a judge beats a coin, given the lower end of its accuracy's interval."""
    return low > 0.5
