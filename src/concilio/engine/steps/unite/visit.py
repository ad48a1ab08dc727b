"""A visit to a `unite` step, and the parts in which its seats read the subject."""

from collections.abc import Sequence
from functools import cached_property

from concilio.ceremony.steps import UniteConfig
from concilio.ceremony.window import Window
from concilio.engine.visit import Visit
from concilio.journal.spots import Locator
from concilio.journal.values import Span
from concilio.prompts import evidence
from concilio.prompts.context import shared_text
from concilio.prompts.findings import FindingPrompts
from concilio.prompts.prompt import Quoted, weave
from concilio.threads import in_a_thread


class Union(Visit[UniteConfig]):
    @cached_property
    def locator(self) -> Locator:
        return Locator(self.run.record, self.run.evidence, self.config)

    @cached_property
    def subject(self) -> set[str]:
        return set(filter(self.config.examines, self.sources))

    @property
    def window(self) -> Window:
        return self.reader.window(self.step.council.models)

    async def parts(self) -> list[list[Span]]:
        """All of the subject, each part small enough for one call."""
        window, library = self.window, self.reader.library
        parts = await in_a_thread(
            lambda: library.parts(self.subject, None, window.examined, None, "")
        )
        reading, others = self.step.reading, self.sources.keys() - self.subject
        # Parts are known by their numbers, so each other way of cutting them is recorded.
        if window.context < reading.context if reading else parts[1:] or others:
            await self.reader.hold_to(window.context, passages=False)
        return parts

    def prompts(self) -> FindingPrompts:
        sources, searches = self.reader.sources, bool(self.step.reading)
        outline = evidence.outline(sources, self.window.outline) if searches else None
        shared = shared_text(self.run.record, self.step) + weave(outline)
        return FindingPrompts(self.config, shared, searches, any(s.unit == "diff" for s in sources))

    def shown(self, part: Sequence[Span]) -> list[Quoted]:
        return list(map(self.reader.shown, part))
