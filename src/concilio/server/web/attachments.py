"""A form's files. A browser empties its pickers when a form comes back, so the form holds them.

They travel in hidden fields, and so need no script, no store, and no particular replica.
"""

import asyncio
from base64 import b64decode, b64encode
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count
from pathlib import PurePath

from concilio.api.lineage import namesake
from concilio.errors import UsageError
from concilio.journal.values import Source
from concilio.server.web.forms import KEPT, BadField, SubmittedForm
from concilio.sources.files import source_of_bytes, text_of


@dataclass(frozen=True)
class Attachment:
    picker: str
    """The field in which it was chosen: `sources`, or `file.` and an input's name."""
    filename: str
    data: bytes

    @property
    def packed(self) -> str:
        """The value of its hidden field."""
        return f"{b64encode(self.data).decode()}:{self.filename}"


class Attachments:
    """`files` are those that the form comes back with. One that is at fault is dropped from it."""

    def __init__(self) -> None:
        self.files: list[Attachment] = []

    async def take(self, form: SubmittedForm, inputs: Collection[str], limit: int) -> None:
        """Gather the files, kept and new. `limit` is in bytes, for them and the form's text."""
        for picker in ("sources", *(f"file.{name}" for name in inputs)):
            new = [Attachment(picker, *file) for file in await form.files(picker)]
            names = {it.filename for it in new}
            replaced = bool(new) and picker != "sources"
            kept = [] if replaced else _kept(form, picker)
            self.files += [*(it for it in kept if it.filename not in names), *new]
        self._fit(sum(len(text.encode()) for text in form.typed.values()), limit)

    def _fit(self, text: int, limit: int) -> None:
        if (size := text + sum(len(it.data) for it in self.files)) <= limit:
            return
        dropped = []
        while sum(len(it.data) for it in self.files) > limit:
            self.files.remove(largest := max(self.files, key=lambda it: len(it.data)))
            dropped.append(largest)
        gone = f"Not kept: {', '.join(it.filename for it in dropped)}. " if dropped else ""
        raise BadField(
            dropped[0].picker if dropped else "sources",
            f"the files and the text come to {size:,} bytes, and this server takes {limit:,}",
            f"{gone}Use fewer or smaller files, or less text.",
        )

    async def text_for(self, name: str) -> str | None:
        """The text of the file that was chosen for an input."""
        for file in (it for it in self.files if it.picker == f"file.{name}"):
            try:
                return await asyncio.to_thread(text_of, file.data, file.filename)
            except UsageError as error:
                raise self._dropping(file, error) from None
        return None

    async def sources(self, earlier: Sequence[Source], taken: Collection[str]) -> list[Source]:
        """A file replaces the earlier source that had its very name, and else gets a new id."""
        ids, read = {*taken, *(it.id for it in earlier)}, dict[str, Source]()
        for file in [it for it in self.files if it.picker == "sources"]:
            old = namesake(file.filename, earlier)
            name = old.id if old else next(it for it in _ids(file.filename) if it not in ids)
            ids.add(name)
            try:
                if file.filename in read:
                    raise UsageError(f"two files are called {file.filename}", "Rename one.")
                source = await asyncio.to_thread(source_of_bytes, name, file.data, file.filename)
            except UsageError as error:
                raise self._dropping(file, error) from None
            read[file.filename] = source
        return list(read.values())

    def _dropping(self, file: Attachment, error: UsageError) -> BadField:
        self.files.remove(file)
        fix = f"{error.remote_fix} That file was not kept.".strip()
        return BadField(file.picker, error.message, fix)


def _kept(form: SubmittedForm, picker: str) -> list[Attachment]:
    unwanted, files = form.texts(f"{KEPT}without.{picker}"), []
    for number, packed in enumerate(form.texts(KEPT + picker)):
        data, _, filename = packed.partition(":")
        try:
            if str(number) not in unwanted:
                files.append(Attachment(picker, filename, b64decode(data, validate=True)))
        except ValueError:
            raise BadField(picker, "a kept file is damaged", "Choose the files again.") from None
    return files


def _ids(filename: str) -> Iterator[str]:
    """As on the command line a file's id is its stem, unless another source has that."""
    return chain((PurePath(filename).stem, filename), (f"{filename}-{n}" for n in count(2)))
