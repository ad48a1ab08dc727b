"""Concilio: councils of models for decisions that someone must later defend."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from concilio.adhoc import Seat as Seat
    from concilio.api import Engine as Engine
    from concilio.archive import Archive as Archive
    from concilio.blocking import ask as ask
    from concilio.blocking import run as run
    from concilio.domain.briefs import Work as Work
    from concilio.domain.errors import BadCeremony as BadCeremony
    from concilio.domain.errors import ConcilioError as ConcilioError
    from concilio.domain.errors import Conflict as Conflict
    from concilio.domain.errors import Forbidden as Forbidden
    from concilio.domain.errors import StoreError as StoreError
    from concilio.domain.errors import UsageError as UsageError
    from concilio.domain.prompt import Prompt as Prompt
    from concilio.domain.record import Record as Record
    from concilio.domain.summary import Query as Query
    from concilio.domain.values import Person as Person
    from concilio.ports import Job as Job
    from concilio.ports import Model as Model
    from concilio.ports import ProviderError as ProviderError
    from concilio.ports import Reply as Reply

# Each name is imported on first use, so that `concilio --help` does not wait for the engine.
_EXPORTS = {
    "adhoc": "Seat",
    "api": "Engine",
    "archive": "Archive",
    "blocking": "ask run",
    "domain.briefs": "Work",
    "domain.errors": "BadCeremony ConcilioError Conflict Forbidden StoreError UsageError",
    "domain.prompt": "Prompt",
    "domain.record": "Record",
    "domain.summary": "Query",
    "domain.values": "Person",
    "ports": "Job Model ProviderError Reply",
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}
__all__ = sorted(_HOMES)  # noqa: PLE0605


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'concilio' has no attribute {name!r}")
    return getattr(import_module(f"concilio.{_HOMES[name]}"), name)
