"""The files that sources came from, as they are today. Each is looked at once."""

import os
import re
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from concilio.errors import UsageError
from concilio.sources.converter import Converter
from concilio.sources.files import MAX_FILE_BYTES
from concilio.sources.folders import walk
from concilio.sources.formats import document_of, refuse_secret_file
from concilio.text.decoding import read_bytes
from concilio.text.secrets import refuse_secrets

_DECISION_RECORD = re.compile(r"\d{4}-.*\.(?:md|json)")


class Place(NamedTuple):
    """A file, and the folder whose rules say whether it may be opened."""

    path: Path
    top: Path | None


class Files:
    """Nothing is opened that reading its repository as a source would pass over."""

    def __init__(self, converter: Converter) -> None:
        self._converter = converter
        self._listing = cache(lambda top: dict(walk(top)))
        self._looked = cache(self._look)
        self.text, self.under = cache(self._text), cache(self._under)

    def digest(self, place: Place) -> str | None:
        """None if it is gone. Raises `UsageError` if it may not be opened."""
        if isinstance(found := self._looked(place), UsageError):
            raise found
        return found[0] if found else None

    def _look(self, place: Place) -> tuple[str, bytes] | UsageError | None:
        path, top = place
        listing = self._listing(top) if top else {}
        skipped = next(filter(None, map(listing.get, (path, *path.parents))), None)
        if not skipped and not os.path.lexists(path):
            return None
        try:
            if skipped or path.name.startswith(".") or path.is_symlink() or not path.is_file():
                raise UsageError(f"it is {skipped or 'hidden, a link, or not a file'}")
            if top and path not in listing:
                raise UsageError("it is not one of the repository's files")
            refuse_secret_file(path.name)
            data = read_bytes(path, MAX_FILE_BYTES)
        except UsageError as error:
            return error
        return sha256(data).hexdigest(), data

    def _text(self, place: Place, code: bool) -> str:
        found = self._looked(place)
        assert isinstance(found, tuple)
        text = document_of(found[1], place.path.name, self._converter, code=code).text
        refuse_secrets(text, place.path.name)
        return text

    def _under(self, folder: Path, top: Path | None) -> frozenset[Path]:
        """Without the decision records, which would otherwise make each other stale."""
        listed = (path for path, skipped in self._listing(top or folder).items() if not skipped)
        return frozenset(
            it
            for it in listed
            if it.is_relative_to(folder) and not _DECISION_RECORD.fullmatch(it.name)
        )
