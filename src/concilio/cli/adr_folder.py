"""Filing a decision in a folder of numbered records, with its signed JSON beside it."""

import re
from collections.abc import Collection
from pathlib import Path

from concilio.api.archive import record_in
from concilio.audit.adr import decision_record, title
from concilio.audit.exports import export
from concilio.cli.outputs import write_output
from concilio.cli.terminal import say
from concilio.errors import UsageError
from concilio.journal.stored import Stored
from concilio.text.strings import count


def file_decision(stored: Stored, trusted: Collection[str], folder: Path) -> None:
    """A run that is already there keeps its number. One that it supersedes is marked so."""
    record = record_in(stored, trusted)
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
    slug = "-".join(re.findall(r"[^\W_]+", title(record).lower())[:10])[:60] or "decision"
    page = page_of(record.id) or folder / f"{number:04}-{slug}.md"
    signed, earlier = page.with_suffix(".json"), page_of(record.supersedes)
    earlier = earlier if record.status == "completed" else None
    whole = f"{count(len(record.sources), 'source')}, every input, prompt and reply"
    say(f"{signed.name} will hold the whole of {whole}. Whoever can read it reads those.")
    write_output(signed, export(stored, "json").encode())
    write_output(
        page, decision_record(record, signed.name, earlier.name if earlier else None).encode()
    )
    for old, new in ((earlier, page), (page, page_of(record.superseded_by))):
        if old and new:
            status = f'status: "superseded by ADR-{new.name.partition("-")[0]}"'.encode()
            write_output(old, re.sub(rb"(?m)^status: [^\r\n]*", status, old.read_bytes(), count=1))
