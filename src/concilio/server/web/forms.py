"""Reading what a browser sends."""

from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import Depends, Request
from starlette.datastructures import FormData, UploadFile

from concilio.errors import UsageError
from concilio.hosting.requests import Choices
from concilio.server.site import Here


class SubmittedForm:
    """A form, in which a field left blank counts as not given."""

    def __init__(self, form: FormData) -> None:
        self._form = form

    @property
    def typed(self) -> dict[str, str]:
        """To fill the form in again, if it is refused."""
        return {name: text for name in self._form if (text := self.text(name))}

    def text(self, name: str) -> str | None:
        value = self._form.get(name)
        return value.replace("\r\n", "\n").strip() or None if isinstance(value, str) else None

    def items(self, name: str, separator: str) -> list[str]:
        return [item.strip() for item in (self.text(name) or "").split(separator) if item.strip()]

    def number(self, name: str, kind: type[int] | type[float]) -> Any:
        try:
            return None if (text := self.text(name)) is None else kind(text)
        except ValueError:
            what = "a whole number" if kind is int else "a number"
            raise UsageError(f"{name.replace('_', ' ')} must be {what}") from None

    async def files(self, name: str) -> list[tuple[str, bytes]]:
        uploads = [item for item in self._form.getlist(name) if isinstance(item, UploadFile)]
        return [(file.filename, await file.read()) for file in uploads if file.filename]

    def choices(self) -> Choices:
        return Choices(
            model=self.items("model", ","),
            judge=self.items("judge", ","),
            max_calls=self.number("max_calls", int),
            budget=self.number("budget", float),
        )


async def _sent(request: Request, site: Here) -> AsyncIterator[SubmittedForm]:
    async with request.form(max_part_size=site.admission.policy.max_body_bytes) as form:
        yield SubmittedForm(form)


Form = Annotated[SubmittedForm, Depends(_sent)]
