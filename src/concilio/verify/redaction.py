"""Erasing a phrase from a finished run, as an act that the journal records and seals."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from concilio.api.archive import Archive
from concilio.ceremony.steps import DelegateConfig
from concilio.errors import Conflict, UsageError
from concilio.journal import events as e
from concilio.journal.journal import Journal
from concilio.journal.record import Record
from concilio.journal.stored import Batch, Stored
from concilio.journal.summary import index_of
from concilio.journal.values import FINISHED, Person
from concilio.text.strings import fix_surrogates
from concilio.values import CompactModel
from concilio.verify.fragments import Fragments
from concilio.verify.masking import MASK, Phrases
from concilio.verify.verification import verify


class Erasure(CompactModel):
    run: str
    texts: int
    """How many stored texts change. A text counts once, however many prompts hold it."""
    words: dict[str, int]
    """What matched, with the rest of each word that it was part of."""


async def redact(
    archive: Archive,
    run: str,
    phrases: Sequence[str],
    *,
    whole_words: bool = False,
    reason: str | None = None,
    by: str | Person | None = None,
    dry_run: bool = False,
) -> Erasure:
    wanted, stored = Phrases(phrases, whole_words=whole_words), await archive.stored(run)
    journal = _redactable(stored, wanted, archive.trusted_keys)
    fragments = Fragments(journal.record, wanted)
    replaced = _replacements(stored, journal, wanted, fragments)
    changed = (it.text for it in stored.texts if it.hash in replaced)
    words = Counter(w for it in changed for w in (*wanted.words_in(it), *fragments.words_in(it)))
    erasure = Erasure(run=stored.id, texts=len(replaced), words=dict(words.most_common()))
    if dry_run:
        return erasure
    who, signer = archive.settings.person(by), await archive.load_signer()
    act = e.Redacted(
        replaced=replaced,
        by=who.model_copy(update={"name": wanted.mask(who.name)}),
        reason=reason and wanted.mask(fix_surrogates(reason)),
    )

    def decide(current: Stored) -> Batch:
        if current.bodies != stored.bodies:
            raise Conflict(f"run {stored.id[:8]} was changed meanwhile", "Try again.")
        journal = Journal.open(current, archive.trusted_keys)
        journal.add(act)
        journal.seal(signer)
        batch = journal.take_batch(signer)
        # The journal in hand still reads the old texts, so the index comes from a fresh reading.
        kept = [text for text in current.texts if text.hash not in replaced]
        after = replace(current, bodies=current.bodies + batch.bodies, texts=kept + batch.texts)
        return replace(batch, erased=list(replaced), index=index_of(Journal.open(after).record))

    await archive.store.amend(stored.id, decide, queue=False)
    return erasure


def _redactable(stored: Stored, wanted: Phrases, trusted: Collection[str]) -> Journal:
    journal, run = Journal.open(stored, trusted), stored.id[:8]
    journal.require_trust()
    record = journal.record
    if record.status not in FINISHED:
        fix = f"Let it finish, or end it for good with `concilio cancel {run}`."
        raise Conflict(f"run {run} is not finished and may go on, so it needs its texts", fix)
    if faults := verify(stored).faults:
        fix = f"A new seal would vouch for it. `concilio delete {run}` erases it whole."
        raise Conflict(f"run {run} does not verify: {faults[0]}", fix)
    for kind, name in _ids(record):
        if wanted.occur_in(name):
            raise UsageError(
                f"the text is in the id of the {kind} `{name}`, and ids cannot be erased",
                f"They are part of the hashed events. Narrow it with --word, or delete run {run}.",
            )
    return journal


def _replacements(
    stored: Stored, journal: Journal, wanted: Phrases, fragments: Fragments
) -> dict[str, str]:
    """The masked text for the hash of each one that is to be erased."""
    record, names = journal.record, set(_names(journal.record))
    wanted.keep_apart(_names(record))
    # The hash of a file would let anyone confirm a guess at what was masked in it.
    telltale = {source.sha256 for source in record.sources if wanted.occur_in(source.text)}

    def masked(text: str) -> str:
        if text == journal.start.definition:
            return wanted.mask_definition(text)
        if text in names:  # These must stay as the definition has them.
            return wanted.mask(text)
        return MASK if text in telltale else wanted.mask(fragments.mask(text))

    replaced = {t.hash: new for t in stored.texts if (new := masked(t.text)) != t.text}
    if not replaced:
        raise Conflict(f"the text does not occur in run {stored.id[:8]}", "Nothing was changed.")
    return replaced


def _names(record: Record) -> Iterator[str]:
    yield from record.inputs
    yield from record.definition.outputs
    yield from (source.id for source in record.sources)
    yield from (seat.name for step in record.steps for seat in step.council.seats)


def _ids(record: Record) -> Iterator[tuple[str, str]]:
    ceremony = record.definition
    yield from (("state", state.id) for state in ceremony.states)
    yield from (("guard", name) for name in ceremony.guards)
    for step in ceremony.steps:
        yield "step", step.id
        if isinstance(step.config, DelegateConfig):
            yield from (("brief", brief.id) for brief in step.config.briefs)
    yield from (("brief", brief.id) for visit in record.steps for brief in visit.briefs)
