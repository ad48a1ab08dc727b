"""What a form that starts a run holds: what it was filled in from, and what was typed since."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Self

from concilio.ceremony.steps import DeliberateConfig
from concilio.hosting.admission import Admission
from concilio.hosting.ceremony_registry import RegisteredCeremony
from concilio.journal.record import Record
from concilio.journal.summary import EARLIER
from concilio.journal.values import REDACTED, Source
from concilio.server.problems import Details
from concilio.server.web.attachments import Attachments
from concilio.server.web.forms import SubmittedForm
from concilio.sources.files import source_of_text
from concilio.text.strings import escape_controls


class Typed(dict[str, str]):
    """The text of each field, by its name, and why one of them was refused."""

    refused: tuple[str, Details] | None = None
    """The field's name, and the refusal."""


@dataclass
class Draft:
    """A run that is yet to be submitted."""

    typed: Typed = field(default_factory=Typed)
    inputs: dict[str, str] = field(default_factory=dict)
    carried: Sequence[Source] = ()
    """These two come from an earlier run, or from the ceremony's example."""
    follows: Record | None = None
    attachments: Attachments = field(default_factory=Attachments)

    def __post_init__(self) -> None:
        self.typed |= {f"input.{name}": text for name, text in self.inputs.items()}
        redacted = (n for n, source in enumerate(self.carried) if source.text == REDACTED)
        self.typed |= {f"without.{n}": "on" for n in redacted}

    @classmethod
    def example(cls, entry: RegisteredCeremony) -> Self:
        declared = entry.ceremony.inputs
        sources = [source_of_text(*it) for it in declared.example_sources.items()]
        return cls(Typed(like="example"), dict(declared.examples), sources)

    @classmethod
    def again(cls, record: Record, entry: RegisteredCeremony | None, admission: Admission) -> Self:
        """A follow-up's briefing is no input here, as the engine writes it anew."""
        typed = Typed(_setup(record, admission) | _question(record), like=record.id)
        inputs = {n: it for n, it in record.inputs.items() if not (record.follows and n == EARLIER)}
        return cls(typed, inputs, _not_its_own(record, entry))

    @classmethod
    def after(cls, record: Record, entry: RegisteredCeremony | None, admission: Admission) -> Self:
        typed = Typed(_setup(record, admission), follow=record.id)
        return cls(typed, {}, _not_its_own(record, entry), record)

    @classmethod
    def revisiting(cls, record: Record) -> Self:
        return cls(Typed(), record.inputs, record.sources)

    async def fill_in(self, form: SubmittedForm, inputs: Collection[str], limit: int) -> None:
        """Take what was sent. `inputs` are the names of those that the form has fields for."""
        self.typed = Typed(form.typed)
        await self.attachments.take(form, inputs, limit)

    @property
    def still_carried(self) -> list[Source]:
        return [it for n, it in enumerate(self.carried) if f"without.{n}" not in self.typed]

    async def input(self, name: str) -> str:
        """A file takes the place of the text. One that was not edited stays exactly as it was."""
        text, before = self.typed.get(f"input.{name}", ""), self.inputs.get(name, "")
        unedited = text == escape_controls(before).strip()
        return await self.attachments.text_for(name) or (before if unedited else text)


def _not_its_own(record: Record, entry: RegisteredCeremony | None) -> list[Source]:
    """A ceremony brings its own sources, as they are today."""
    return [it for it in record.sources if not (entry and it.id in entry.ceremony.sources)]


def _setup(record: Record, admission: Admission) -> dict[str, str]:
    typed = {"fast": "on"} if record.setup.fast else {}
    for name, value in admission.choices_that_repeat(record):
        if value not in (None, []):
            typed[name] = ", ".join(value) if isinstance(value, list) else str(value)
    return typed


def _question(record: Record) -> dict[str, str]:
    asked = record.definition.steps[0].config
    if not isinstance(asked, DeliberateConfig):
        return {}
    return {
        "question": asked.prompt or "",
        "seats": str(asked.seats),
        "rounds": str(asked.rounds),
        "options": "\n".join(asked.options),
        "constraints": "\n".join(asked.constraints),
        "criteria": "\n".join(asked.judge.criteria if asked.judge else ()),
        "tools": ", ".join(asked.tools),
        "baseline": "on" if asked.baseline else "",
    }
