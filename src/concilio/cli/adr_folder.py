"""Filing a decision in a folder of numbered records, with its signed JSON beside it."""

import re
from collections.abc import Collection
from pathlib import Path

from concilio.api.archive import record_in
from concilio.audit.adr import decision_record, link_to
from concilio.audit.exports import export
from concilio.cli.outputs import write_output
from concilio.cli.terminal import say
from concilio.errors import UsageError
from concilio.journal.stored import Stored
from concilio.journal.summary import title_of
from concilio.text.strings import count
from concilio.verify.verification import verify


def file_decision(stored: Stored, trusted: Collection[str], folder: Path) -> None:
    """A run that is already there keeps its number. One that it supersedes is marked so."""
    record = record_in(stored, trusted)
    if faults := verify(stored).faults:  # `stale` would then refuse the whole folder.
        said = f"run {record.id[:8]} cannot be filed, as it does not verify: {faults[0]}"
        raise UsageError(said, "Resume it, or give a file as --output for the page alone.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        numbered = [it for it in sorted(folder.iterdir()) if re.match(r"\d{3,6}-", it.name)]
        pages = {
            it: it.read_bytes() for it in numbered if it.suffix == ".md" and not it.is_symlink()
        }
    except OSError as error:
        raise UsageError(f"{folder}: {error.strerror}", "Give another --output.") from None

    def page_of(run: str | None) -> Path | None:
        return next((it for it, data in pages.items() if f"Run `{run}`:".encode() in data), None)

    number = max((int(it.name.partition("-")[0]) for it in numbered), default=0) + 1
    slug = "-".join(re.findall(r"[^\W_]+", title_of(record).lower())[:10])[:60] or "decision"
    page = page_of(record.id) or folder / f"{number:04}-{slug}.md"
    if record.redactions and page in pages:  # Its name came from words that may now be erased.
        page = _renamed(page, f"{page.name.partition('-')[0]}-{slug}", pages)
    replaced = record.replaces if record.status == "completed" else []
    earlier = list(filter(None, map(page_of, replaced)))
    signed, whole = page.with_suffix(".json"), count(len(record.sources), "source")
    say(
        f"{signed.name} will hold the whole of {whole} and their paths, and every prompt and reply."
    )
    write_output(signed, export(stored, "json").encode())
    if page in pages and not (record.redactions or b'status: "proposed"' in pages[page]):
        say(f"{page} is already there, and is kept as it is. Delete it to have it written anew.")
    else:
        text = decision_record(record, signed.name, earlier[0].name if earlier else None)
        write_output(page, text.encode())
    for old, new in [*((it, page) for it in earlier), (page, page_of(record.superseded_by))]:
        if new and b'status: "superseded by ADR' not in (data := old.read_bytes()):
            status = f'status: "superseded by ADR-{new.name.partition("-")[0]}"'.encode()
            write_output(old, re.sub(rb"(?m)^status: [^\r\n]*", status, data, count=1))


def _renamed(page: Path, stem: str, pages: dict[Path, bytes]) -> Path:
    """Move a record and its JSON, and mend the other records' links to it."""
    new = page.with_stem(stem)
    if new == page:
        return page
    try:
        for old in filter(Path.exists, (page, page.with_suffix(".json"))):
            old.rename(old.with_stem(stem))
    except OSError as error:
        raise UsageError(f"{page} cannot be renamed: {error.strerror}") from None
    say(f"It is now {new.name}.")
    pages[new] = pages.pop(page)
    for other, data in pages.items():
        if (
            mended := data.replace(link_to(page.name).encode(), link_to(new.name).encode())
        ) != data:
            write_output(other, mended)
    return new
