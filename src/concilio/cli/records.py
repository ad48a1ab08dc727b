"""`export`, `verify`, `redact` and `delete`."""

import shlex
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
from rich.console import RenderableType
lazy from rich.prompt import Confirm

from concilio.api.archive import Archive
from concilio.audit import exports
from concilio.cli.browse import with_archive
from concilio.cli.exported import exported, names_a_run, stored_at
from concilio.cli.outputs import write_output
from concilio.cli.terminal import By, Json, Run, RunOrFile, emit, line, out, print_json, say
from concilio.errors import UsageError
from concilio.journal.integrity import Stretch
from concilio.journal.phrases import listed
from concilio.journal.stored import Stored
from concilio.journal.summary import Query, Summary
from concilio.stores.signing import public_key
from concilio.text.strings import count, excerpt, first_few, one_line
from concilio.verify import verification
from concilio.verify.verification import Known, Verification
lazy from concilio.cli.adr_folder import file_decision
lazy from concilio.cli.arguments import text_argument
lazy from concilio.verify import redaction

SUFFIXES: dict[str, exports.Format] = {
    **dict.fromkeys(("", ".md", ".markdown", ".txt"), "md"),
    **dict.fromkeys((".html", ".htm"), "html"),
    ".json": "json",
}
WORDS_SHOWN = 20
RUNS_SHOWN = 20


def export(
    run: RunOrFile = "last",
    /,
    *,
    format: Annotated[
        exports.Format | None, Parameter(help="By default the output's suffix says, or else md.")
    ] = None,
    output: Annotated[
        Path | None, Parameter(alias="-o", help="A file to write; for adr, also a folder.")
    ] = None,
) -> int:
    """Write a run as minutes, a decision record, a page that opens offline, or verifiable JSON."""
    suffix = output.suffix.lower() if output else ""
    if not (format := format or SUFFIXES.get(suffix)):
        fix = "Use .md, .html or .json, or give --format. For a PDF, print the page."
        raise UsageError(f"there is no export to {suffix}", fix)
    stored, known = with_archive(lambda archive: _stored_and_keys(archive, run))
    if format == "adr" and output and (output.expanduser().is_dir() or not suffix):
        file_decision(stored, known.trusted, output.expanduser())
        return 0
    data = exports.export(stored, format, known.trusted).encode()
    if output is None:
        sys.stdout.buffer.write(data)
    else:
        write_output(output, data)
    if format == "json":
        say(_how_to_check(stored, known, shlex.quote(str(output or "FILE"))))
    return 0


async def _stored_and_keys(archive: Archive, run: str) -> tuple[Stored, Known]:
    return await stored_at(archive, run), Known(archive.own_key, archive.trusted_keys)


def _how_to_check(stored: Stored, known: Known, file: str) -> str:
    """Only keys that are trusted here are ever recommended to someone else."""
    checked = verification.verify(stored, known=known)
    if not checked.verified:
        return f"It will not verify: {checked.faults[0]}"
    if checked.unsigned or not set(checked.signers) <= set(known.trusted):
        return f"It is {checked.verdict}."
    trust = " ".join(f"--trust {key}" for key in checked.signers)
    return f"Check it anywhere with: concilio verify {file} {trust}"


def verify(
    target: Annotated[
        str,
        Parameter(name="RUN|FILE", help="A stored run, or a JSON export; - for standard input."),
    ] = "last",
    /,
    *,
    trust: Annotated[
        tuple[str, ...],
        Parameter(
            help="A public key to expect, or a file with one. Such keys must have written it all.",
            allow_leading_hyphen=True,
            show_default=False,
        ),
    ] = (),
    json: Json = False,
) -> int:
    """Check a run's chain and seals, and recompute its results from its verdicts. Works offline."""

    keys = [public_key(given) for given in trust]
    if names_a_run(target):
        stored, known = with_archive(lambda archive: _stored_and_keys(archive, target))
        result = verification.verify(stored, keys, known)
    else:
        result = verification.verify_export(exported(target), keys)
    if json:
        print_json(result)
    else:
        emit(_verification_parts(result))
    return 0 if result.verified else 1


def _verification_parts(result: Verification) -> Iterator[RenderableType]:
    """No text from the run begins a line, where it could pass for a verdict or a signer."""
    doubt = not result.finished or result.adoptions or "not trusted" in result.verdict
    tone = "bold red" if result.faults else "bold yellow" if doubt else "bold green"
    yield line((result.verdict, tone), (f"  {excerpt(result.run or '', 40)}".rstrip(), "dim"))
    yield from (line(("  ✗ ", "red"), fault) for fault in result.faults)
    for it in result.adoptions:
        told = f"{it.by.name} adopted {Stretch(it.since, it.through)} on {it.at:%Y-%m-%d}"
        yield line((f"  {one_line(told)}", "yellow"))
    if not result.verified:
        return
    last = result.seals[-1]
    yield line(
        f"  {count(result.events, 'event')} under {count(len(result.seals), 'seal')}; "
        f"the last, of {last.at:%Y-%m-%d %H:%M} UTC, has the run {last.status}"
    )
    if not result.finished:
        yield line(("  That is not a finished state: the run may have gone on since.", "yellow"))
    yield from (line(f"  Signed by {signer}") for signer in result.signers)
    for act in result.redactions:
        reason = f": {act.reason}" if act.reason else ""
        told = f"{act.by.name} redacted {count(act.texts, 'text')} on {act.at:%Y-%m-%d}{reason}"
        yield line((f"  {one_line(told)}", "yellow"))
    if result.recomputed:
        yield line(f"  Recomputed {listed([count(n, of) for of, n in result.recomputed.items()])}")
    for what in result.not_recomputed:
        yield line((f"  Not recomputed: {one_line(what)}", "dim"))


def redact(
    run: Run,
    /,
    *,
    text: Annotated[
        list[str],
        Parameter(help="The text to erase, or @FILE. Case does not count. May be repeated."),
    ],
    word: Annotated[bool, Parameter(help="Only where it is not part of a longer word.")] = False,
    reason: Annotated[str | None, Parameter(help="Why; it is recorded.")] = None,
    by: By = None,
    dry_run: Annotated[bool, Parameter(help="Show what would be erased.")] = False,
    json: Json = False,
) -> int:
    """Erase a text wherever it occurs in a finished run, for good. The run still verifies."""
    phrases = [text_argument(given) for given in text]

    async def work(archive: Archive) -> tuple[redaction.Erasure, list[Summary]]:
        erasure = await redaction.redact(
            archive, run, phrases, whole_words=word, reason=reason, by=by, dry_run=dry_run
        )
        searches = [Query(text=phrase, limit=None) for phrase in phrases]
        return erasure, [other for search in searches for other in await archive.runs(search)]

    erasure, found = with_archive(work)
    _name_copies(with_archive(lambda archive: archive.linked(erasure.run)))
    if json:
        print_json(erasure if dry_run else erasure.model_dump(exclude={"words"}))
        return 0
    done = "Would mask" if dry_run else "Masked"
    places = count(sum(erasure.words.values()), "place")
    emit([line(f"{done} {places} in {count(erasure.texts, 'text')} of run {erasure.run[:8]}.")])
    for matched, number in list(erasure.words.items())[: WORDS_SHOWN if dry_run else 0]:
        emit([line(f"{number:6,}  {excerpt(matched, 100)}")])
    if others := list(dict.fromkeys(other.id[:8] for other in found if other.id != erasure.run)):
        named = listed(first_few(others, RUNS_SHOWN))
        say(f"A search also finds it in {named}. Those are as they were.")
    return 0


def _name_copies(linked: list[str]) -> None:
    if linked:
        named = listed([run[:8] for run in linked])
        say(f"Linked runs hold copies of its text, and are left as they are: {named}.")


def delete(
    run: Run, /, *, yes: Annotated[bool, Parameter(help="Do not ask at a terminal.")] = False
) -> int:
    """Delete a run for good, with its texts and its place in the search index."""
    whole_id = with_archive(lambda archive: archive.store.find(run))
    _name_copies(with_archive(lambda archive: archive.linked(whole_id)))
    if not yes and sys.stdin.isatty() and out.is_terminal:
        try:
            agreed = Confirm.ask(f"Delete run {whole_id[:8]} for good?", default=False)
        except EOFError:
            agreed = False
        if not agreed:
            return 1
    with_archive(lambda archive: archive.store.delete(whole_id))
    emit([line(f"Deleted run {whole_id}.")])
    return 0
