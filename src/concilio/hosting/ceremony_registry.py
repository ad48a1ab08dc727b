"""The ceremonies that callers may name: the catalogue, and the operator's folder over it."""

import json
import logging
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from concilio.ceremony import loading
from concilio.ceremony.checks import Checks, find_checks
from concilio.ceremony.lint import check_names
from concilio.ceremony.model import Ceremony
from concilio.errors import Forbidden, UsageError, suggest
from concilio.hosting.policy import Policy
from concilio.text.strings import excerpt

log = logging.getLogger("concilio")
SUFFIXES = (".yaml", ".yml", ".json")
LONG_FORM_BYTES = 8 * 2**20
Origin = Literal["operator", "catalog", "submitted"]


class NoSuchCeremony(UsageError):
    """Neither the catalogue nor the operator's folder has that name."""


@dataclass(frozen=True)
class RegisteredCeremony:
    name: str
    origin: Origin
    ceremony: Ceremony


class CeremonyRegistry:
    """A file is read again once it changes, so a new ceremony needs no restart."""

    def __init__(self, policy: Policy) -> None:
        self._folder, self._granted = policy.ceremonies, set(policy.allowed_checks)
        self._read: dict[Path, tuple[tuple[int, int], Ceremony]] = {}

    def check(self) -> None:
        """Raise for the first of the operator's files that has mistakes."""
        if self._folder and not self._folder.is_dir():
            fix = "Point --ceremonies or CONCILIO_CEREMONIES at a folder of YAML files."
            raise UsageError(f"{self._folder} is not a folder", fix)
        for path in self._own().values():
            self._load(path)

    def entries(self) -> list[RegisteredCeremony]:
        entries = []
        for name in self._paths():
            try:
                entries.append(self.named(name))
            except UsageError as error:
                log.warning("the ceremony `%s` is left out: %s", name, error)
        return entries

    def named(self, name: str) -> RegisteredCeremony:
        """The name is looked up among those known, and never joined to a path."""
        paths = self._paths()
        if not (path := paths.get(name) or paths.get(name.replace("_", "-"))):
            raise NoSuchCeremony(
                f"no ceremony here is called `{excerpt(name, 80)}`", suggest(name, paths)
            )
        origin: Origin = "operator" if path.parent == self._folder else "catalog"
        return RegisteredCeremony(path.stem, origin, self._load(path))

    def resolve(self, given: str | dict[str, Any]) -> RegisteredCeremony:
        """A name, or a definition. Any definition as text has a colon, and no name has."""
        if isinstance(given, dict):
            _check_size(len(json.dumps(given, ensure_ascii=False)), loading.MAX_BYTES)
            ceremony = loading.define(given, self._granted_checks)
        elif ":" in given:
            ceremony = loading.parse(given, checks=self._granted_checks)
        else:
            return self.named(given)
        size = 0
        for step in ceremony.steps:  # Each now repeats what was set for the whole ceremony.
            _check_size(
                size := size + len(step.model_dump_json(exclude_none=True)), LONG_FORM_BYTES
            )
        return RegisteredCeremony(ceremony.name, "submitted", ceremony)

    def recognise(self, stored: Ceremony) -> RegisteredCeremony:
        """A stored run's ceremony: the operator's if it is still the same, and else a caller's."""
        for name in self._own():
            with suppress(UsageError):
                if (entry := self.named(name)).ceremony.model_copy(
                    update={"sources": {}}
                ) == stored:
                    return entry
        if withheld := check_names(stored) - self._granted_checks(check_names(stored)).keys():
            raise Forbidden(f"the check `{min(withheld)}` was not granted")
        return RegisteredCeremony(stored.name, "submitted", stored)

    def imitates(self, ceremony: Ceremony) -> bool:
        """Whether it has the name of one of the operator's ceremonies, but other content."""
        for name, path in self._own().items():
            with suppress(UsageError):
                if ceremony.name in (name, (own := self._load(path)).name):
                    return ceremony != own
        return False

    def _granted_checks(self, names: Iterable[str]) -> Checks:
        """An installed check is the operator's code, and a submitter would choose its options."""
        return find_checks(self._granted.intersection(names))

    def _own(self) -> dict[str, Path]:
        files = sorted(self._folder.glob("[!.]*")) if self._folder else []
        return {file.stem: file for file in files if file.suffix in SUFFIXES and file.is_file()}

    def _paths(self) -> dict[str, Path]:
        own = self._own()
        return own | {n: path for n, path in loading.catalog().items() if n not in own}

    def _load(self, path: Path) -> Ceremony:
        try:
            stat = path.stat()
        except OSError as error:
            raise UsageError(f"{path.name}: {error.strerror}") from None
        version = (stat.st_mtime_ns, stat.st_size)
        if path not in self._read or self._read[path][0] != version:
            self._read[path] = version, loading.load(path, find_checks)
        return self._read[path][1]


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        fix = "Give long texts as inputs or sources."
        raise UsageError(f"the ceremony is larger than the limit of {limit >> 20} MiB", fix)
