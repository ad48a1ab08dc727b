"""Taking over a run that is consistent, but that no trusted key wrote."""

from concilio.api.archive import Archive
from concilio.engine.people import unfinished
from concilio.errors import Conflict
from concilio.journal.journal import Journal, damaged
from concilio.journal.values import Person
from concilio.rules.versions import rules_of
from concilio.verify.replay import ImpossibleEvent, Replay


async def adopt(archive: Archive, run: str, by: str | Person | None = None) -> bool:
    """Record who answers for a run, so that it may be resumed. False if it was trusted anyway."""
    await archive.load_signer()
    stored = await archive.stored(run)
    if not Journal.open(stored, archive.trusted_keys).unattributed:
        return False
    if (await archive.store.driver_status(stored.id)).driven:
        raise Conflict(f"run {stored.id[:8]} is being driven", "Stop that process first.")

    def take_over(journal: Journal, _attended: bool) -> None:
        if not journal.unattributed:
            raise Conflict(f"someone else has just adopted run {stored.id[:8]}")
        unfinished(journal.record)
        rules_of(journal.record)
        try:
            faults = Replay(journal.events).faults
        except ImpossibleEvent as error:
            faults = [error.message]
        if faults:
            raise damaged(stored.id, faults[0])
        journal.adopt(archive.settings.person(by))

    await archive.amend(stored.id, take_over, adopting=True)
    return True
