"""How one visit to a step reads its sources: whole if they fit, and else in passages."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import takewhile

from concilio.ceremony import window as w
from concilio.ceremony.steps import ModelConfig
from concilio.engine.evidence.library import Library
from concilio.engine.run import Run
from concilio.journal import events as e
from concilio.journal.keys import Key
from concilio.journal.record import Lookup, Step
from concilio.journal.values import Citation, Failure, Source, Span
from concilio.prompts import evidence
from concilio.prompts.context import shared_text
from concilio.prompts.prompt import Prompt, Quoted, weave
from concilio.text.strings import estimate_tokens, excerpt
from concilio.threads import in_a_thread


class Reader:
    def __init__(self, run: Run, step: Step, config: ModelConfig) -> None:
        self._run, self._step, self._config = run, step, config
        self._lock = asyncio.Lock()
        self._openings: dict[int, tuple[str, ...]] = {}

    @cached_property
    def sources(self) -> list[Source]:
        record, started = self._run.record, self._run.journal.find(e.StepStarted, self._step.key)
        if record.rules == 1 and started and started.shared is not None:
            return []  # Release 0.1 put them in the text that a second judging shares.
        return [source for source in record.sources if self._config.sees_source(source.id)]

    @cached_property
    def library(self) -> Library:
        ids = tuple(source.id for source in self.sources)
        return self._run.libraries.setdefault(ids, Library(self.sources))

    @property
    def narrowings(self) -> int:
        return self._step.reading.number if self._step.reading else 0

    @cached_property
    def taken(self) -> int:
        """Tokens of what every call holds besides the sources."""
        texts = *shared_text(self._run.record, self._step), self._config.task or ""
        return sum(map(estimate_tokens, texts))

    def context(self, models: Iterable[str | None]) -> int | None:
        """The least that is known of these models, or that the step has been held to."""
        deployments = [self._run.adapters.deployments[model] for model in models if model]
        known = [size for it in deployments for size in (it.context, it.habits.context) if size]
        known += [self._step.reading.context] if self._step.reading else []
        return min(known, default=None)

    def fits(self, tokens: int, models: Sequence[str | None]) -> bool:
        """A plain function has no context, and takes anything."""
        deployments = self._run.adapters.deployments
        only_functions = all(deployments[model].drafts_only for model in models if model)
        return only_functions or w.fits(tokens, self.context(models))

    def window(self, models: Iterable[str | None], taken: int | None = None) -> w.Window:
        return w.Window(
            self.context(models) or w.ASSUMED_CONTEXT, self.taken if taken is None else taken
        )

    async def begin(self) -> None:
        """Choose passages now if the sources are known not to fit."""
        models, reading = self._step.council.models, self._step.reading
        tokens = sum(estimate_tokens(source.text) for source in self.sources)
        if not tokens or (not reading and self.fits(tokens + self.taken, models)):
            return
        window = self.window(models)
        shrinks = reading.context > window.context if reading else tokens * 4 > window.opening
        if shrinks:
            await self.hold_to(window.context, passages=True)

    async def hold_to(self, context: int, *, passages: bool) -> None:
        chosen: list[Span] = []
        if passages:
            room, library = w.Window(context, self.taken).opening, self.library
            query, cited = self._query(), self.cited(self._cited_before())
            chosen = await in_a_thread(lambda: library.opening(query, room, cited))
        key = Key.of(self._step.key, "excerpt", self.narrowings + 1)
        self._run.add(e.Excerpted(key=key, context=context, passages=tuple(chosen)))

    async def narrow(self, failure: Failure, prompt: Prompt, model: str, made_at: int) -> bool:
        """After a server refused a prompt as too long: whether a shorter one can now be made.

        `made_at` is what `narrowings` was when that prompt was made.
        """
        if stated := w.context_in(failure.cause):
            self._run.adapters.deployments[model].habits.context = stated
        size, reading = sum(map(len, prompt.parts)), self._step.reading
        sources = sum(len(source.text) for source in self.sources)
        async with self._lock:
            if self.narrowings > made_at:
                return True
            limits = [stated or w.ASSUMED_CONTEXT, size // w.CHARACTERS]
            context = min(limits + ([reading.context * 2 // 3] if reading else []))
            if context < w.LEAST_CONTEXT or sources < size / 4:
                return False
            await self.hold_to(context, passages=prompt.on_sources)
        return True

    def _query(self) -> str:
        config, inputs = self._config, self._run.record.inputs
        given = [text for name, text in inputs.items() if config.sees_input(name)]
        # A ceremony's task says how to work, and its short inputs what the work is about.
        short_first = sorted([*given, config.task or ""], key=len)
        return " ".join(
            excerpt(text, 2000) for text in [*short_first, *getattr(config, "options", ())]
        )

    def _cited_before(self) -> list[Citation]:
        earlier = takewhile(lambda other: other is not self._step, self._run.record.steps)
        found, check = list[Citation](), self._run.evidence
        for step in reversed(list(earlier)) if self._config.see_prior else ():
            found += step.citations
            found += [check.checked(q.source, q.text) for it in step.briefs for q in it.quotes]
        return found

    def cited(self, citations: Iterable[Citation]) -> list[Span]:
        return list(dict.fromkeys(it[0] for it in map(self._run.evidence.passage, citations) if it))

    def shown(self, span: Span) -> Quoted:
        source = self._run.evidence.source(span.source)
        assert source
        return evidence.passage(source, span)

    def fitted(self, prompt: Prompt, found: Sequence[Lookup] = ()) -> Prompt:
        """The prompt with its sources before it, and with what it cites or has looked up."""
        if not (prompt.on_sources or found):
            return prompt
        room = self.window(self._step.council.models).extra
        cited = self._cited_in(prompt, room // 2) if prompt.on_sources else []
        results = self._results(found, room - sum(len(it.text) for it in cited))
        extra = weave(*cited, *results, evidence.RESULTS_ARE_DATA if results else None)
        shared = self._opening() + prompt.shared if prompt.on_sources else prompt.shared
        return replace(prompt, shared=shared, own=extra + prompt.own)

    def _opening(self) -> tuple[str, ...]:
        if (number := self.narrowings) not in self._openings:
            if reading := self._step.reading:
                room = w.Window(reading.context, self.taken).outline
                outline, passages = evidence.outline(self.sources, room), reading.opening
                self._openings[number] = weave(
                    outline, *map(self.shown, passages), evidence.EXCERPTS
                )
            else:
                self._openings[number] = weave(*map(evidence.whole, self.sources))
        return self._openings[number]

    def _cited_in(self, prompt: Prompt, room: int) -> list[Quoted]:
        """The passages that the texts in this prompt cite, and that it does not already hold."""
        check, reading = self._run.evidence, self._step.reading
        if not (reading or check.results):
            return []
        unseen = {*check.results, *(source.id for source in self.sources if reading)}
        texts = (*prompt.own[1::2], *prompt.shared[1::2])  # Those that `weave` quoted.
        kept: dict[Span, Quoted] = {}
        for citation in (
            it for text in texts for it in check.citations(text) if it.source in unseen
        ):
            if found := check.passage(citation):
                span, (start, end) = found
                held = (*(reading.opening if reading else ()), *kept)
                if not any(it.holds(span.source, start, end) for it in held):
                    if (room := room - (span.end - span.start)) < 0:
                        break
                    kept[span] = self.shown(span)
        return list(kept.values())

    def _results(self, found: Sequence[Lookup], room: int) -> list[Quoted]:
        """Where they do not all fit, the latest are kept."""
        shown: list[Quoted] = []
        for lookup in reversed(found):
            about, parts = (
                {str(lookup.kind): lookup.request},
                list(map(self.shown, lookup.passages)),
            )
            text = lookup.result or ("" if parts else "Nothing new was found.")
            if lookup.id and not lookup.failed and room > 0:
                cut = "\n[cut for want of room]" * (len(text) > room)
                parts, text = [Quoted("source", text[:room] + cut, {"id": lookup.id})], ""
            if room <= 0:
                parts, text = [], "Its result is no longer shown, for want of room."
            room -= sum(len(part.text) for part in parts)
            shown[:0] = [Quoted("look-up", text or "It gave what follows.", about), *parts]
        return shown
