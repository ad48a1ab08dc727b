"""Reading what a browser sends, and giving it back if it is refused."""

from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import Depends, Request
from starlette.datastructures import FormData, UploadFile

from concilio.errors import UsageError
from concilio.hosting.requests import Choices
from concilio.server.guard import FORM_ALLOWANCE
from concilio.server.site import Here
from concilio.sources.files import MAX_SOURCES

MODEL_FIELDS = ("model", "judge", "fallback")
"""Each is a list of names: some that are ticked, and then some that are typed."""
KEPT = "kept."
"""Opens the name of a hidden field that holds a file from an earlier try."""


class BadField(UsageError):
    """One field of a form cannot be taken."""

    def __init__(self, field: str, message: str, fix: str = "") -> None:
        super().__init__(message, fix)
        self.field = field


class SubmittedForm:
    """A form, in which a field left blank counts as not given."""

    def __init__(self, form: FormData) -> None:
        self._form = form

    @property
    def typed(self) -> dict[str, str]:
        """To fill the form in again, if it is refused."""
        lists = {name: ", ".join(self.items(name, ",")) for name in MODEL_FIELDS}
        texts = {name: self.text(name) for name in self._form if not name.startswith(KEPT)}
        return {name: text for name, text in (texts | lists).items() if text}

    def text(self, name: str) -> str | None:
        value = self._form.get(name)
        return value.replace("\r\n", "\n").strip() or None if isinstance(value, str) else None

    def texts(self, name: str) -> list[str]:
        """Of every field with that name."""
        return [value for value in self._form.getlist(name) if isinstance(value, str)]

    def items(self, name: str, separator: str) -> list[str]:
        items = separator.join(self.texts(name)).split(separator)
        return [item.strip() for item in items if item.strip()]

    def number(self, name: str, kind: type[int] | type[float]) -> Any:
        try:
            return None if (text := self.text(name)) is None else kind(text)
        except ValueError:
            what = "a whole number" if kind is int else "a number"
            raise BadField(name, f"{name.replace('_', ' ')} must be {what}") from None

    async def files(self, name: str) -> list[tuple[str, bytes]]:
        uploads = [item for item in self._form.getlist(name) if isinstance(item, UploadFile)]
        return [(file.filename, await file.read()) for file in uploads if file.filename]

    def choices(self) -> Choices:
        return Choices(
            **{name: self.items(name, ",") for name in MODEL_FIELDS},
            max_calls=self.number("max_calls", int),
            budget=self.number("budget", float),
            step_timeout=self.number("step_timeout", float),
        )


async def _sent(request: Request, site: Here) -> AsyncIterator[SubmittedForm]:
    largest = site.admission.policy.max_body_bytes * FORM_ALLOWANCE
    async with request.form(max_part_size=largest, max_fields=2 * MAX_SOURCES) as form:
        yield SubmittedForm(form)


Form = Annotated[SubmittedForm, Depends(_sent)]
