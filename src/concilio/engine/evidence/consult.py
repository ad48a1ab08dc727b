"""A call with evidence: its sources are fitted in, it may look more up, and it must cite truly."""

from dataclasses import dataclass, field, replace
from typing import cast

from concilio.ceremony.window import LOOK_UP_TURNS
from concilio.engine.calls.call import Request, call
from concilio.engine.evidence.lookups import Lookups
from concilio.engine.evidence.reading import Reader
from concilio.engine.run import Run
from concilio.engine.waiting import gather_all
from concilio.journal import events as e
from concilio.journal.keys import Key
from concilio.journal.record import Lookup
from concilio.journal.values import Failure
from concilio.prompts import evidence
from concilio.prompts.prompt import Prompt
from concilio.prompts.replies import ReplyText
from concilio.text.json_values import Unreadable

MAY_LOOK_UP = ("draft", "critique", "brief", "find", "refute")


@dataclass
class Consultation[T]:
    """Each turn is an ordinary call under a key of its own, so a resumed run retraces them."""

    run: Run
    reader: Reader
    lookups: Lookups
    request: Request[T]
    _found: list[Lookup] = field(default_factory=list)
    _answered: tuple[ReplyText, str] = field(init=False)
    """The last reply that was an answer, and its model."""

    async def answer(self) -> T | None:
        request = self.request
        result = await self._after_look_ups()
        citations = result.citations if isinstance(result, e.Proposed | e.Joined) else None
        if not (false := [it for it in citations or () if not it.found]):
            return result
        first = self._answered
        again = evidence.with_false_citations(request.prompt, first[0].text, false)
        mended = await self._ask(Key.of(request.key, "cite"), again, 0)
        if mended is None or isinstance(mended, evidence.Requests):
            return request.read(*first)  # Anew: a tool may since have returned what it cites.
        return mended

    async def _after_look_ups(self) -> T | None:
        key, prompt = self.request.key, self.request.prompt
        turns = LOOK_UP_TURNS if prompt.phase in MAY_LOOK_UP else 0
        while isinstance(result := await self._ask(key, prompt, turns), evidence.Requests):
            known = [span for it in self._found for span in it.passages]
            self._found += await gather_all(
                self.lookups.look_up(Key.of(key, "request", number), self.request.who, it, known)
                for number, it in enumerate(result, 1)
            )
            turns -= 1
            key = Key.of(self.request.key, "turn", LOOK_UP_TURNS - turns)
        return result

    async def _ask(self, key: Key, prompt: Prompt, turns: int) -> T | evidence.Requests | None:
        reader, made_at, offered = self.reader, 0, False

        def fitted() -> Prompt:
            nonlocal made_at, offered
            made_at = reader.narrowings
            tools = (tool for tool, _ in self.lookups.tools.values())
            offer = evidence.offer(
                bool(made_at and (prompt.on_sources or prompt.searches)), tools, turns
            )
            offered = bool(offer)
            return replace(reader.fitted(prompt, self._found), offer=offer)

        async def refit(failure: Failure, refused: Prompt, model: str) -> Prompt | None:
            narrowed = await reader.narrow(failure, refused, model, made_at)
            return fitted() if narrowed and prompt.on_sources else None

        def read(reply: ReplyText, model: str) -> T | evidence.Requests:
            if (offered or self._found) and (requests := evidence.read_requests(reply.text)):
                if not turns:
                    raise Unreadable("nothing more can be looked up, so it must be the answer")
                return requests
            result, self._answered = self.request.read(reply, model), (reply, model)
            return result

        request = cast("Request[T | evidence.Requests]", self.request)
        return await call(
            self.run, replace(request, key=key, prompt=fitted(), read=read, refit=refit)
        )
