"""Checks by name: built in, the caller's own, or registered by an installed package."""

from collections.abc import Iterable

from concilio.domain.checks import BUILT_IN, Checks
from concilio.domain.errors import UsageError

GROUP = "concilio.validators"


def find_checks(names: Iterable[str], own: Checks | None = None) -> Checks:
    """Every check at hand. Installed packages are searched only for a name that is missing."""
    known = {**BUILT_IN, **(own or {})}
    if missing := set(names) - set(known):
        from importlib.metadata import entry_points

        for point in entry_points(group=GROUP):
            try:
                known |= {point.name: point.load()} if point.name in missing else {}
            except (ImportError, AttributeError) as error:
                raise UsageError(f"the check `{point.name}` cannot be loaded: {error}") from error
    return known
