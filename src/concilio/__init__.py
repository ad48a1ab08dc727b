"""Concilio: councils of models for decisions that someone must later defend."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from concilio.api.adhoc import Seat as Seat
    from concilio.api.archive import Archive as Archive
    from concilio.api.blocking import ask as ask
    from concilio.api.blocking import run as run
    from concilio.api.engine import Engine as Engine
    from concilio.errors import BadCeremony as BadCeremony
    from concilio.errors import ConcilioError as ConcilioError
    from concilio.errors import Conflict as Conflict
    from concilio.errors import Forbidden as Forbidden
    from concilio.errors import StoreError as StoreError
    from concilio.errors import Untrusted as Untrusted
    from concilio.errors import UsageError as UsageError
    from concilio.journal.record import Record as Record
    from concilio.journal.summary import Query as Query
    from concilio.journal.values import Person as Person
    from concilio.ports import Job as Job
    from concilio.ports import Model as Model
    from concilio.ports import ProviderError as ProviderError
    from concilio.ports import Reply as Reply
    from concilio.prompts.delegation import Work as Work
    from concilio.prompts.prompt import Prompt as Prompt

# Each name is imported on first use, so that `concilio --help` does not wait for the engine.
_EXPORTS = {
    "api.adhoc": "Seat",
    "api.archive": "Archive",
    "api.blocking": "ask run",
    "api.engine": "Engine",
    "errors": "BadCeremony ConcilioError Conflict Forbidden StoreError Untrusted UsageError",
    "journal.record": "Record",
    "journal.summary": "Query",
    "journal.values": "Person",
    "ports": "Job Model ProviderError Reply",
    "prompts.delegation": "Work",
    "prompts.prompt": "Prompt",
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}
__all__ = sorted(_HOMES)  # noqa: PLE0605


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'concilio' has no attribute {name!r}")
    return getattr(import_module(f"concilio.{_HOMES[name]}"), name)
