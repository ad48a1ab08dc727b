"""Which events open and close which spans.

The tree follows from the journal alone. Each stop closes every open span, and going on opens new
ones under the first root. A crash closes nothing, so whoever resumes the run finishes its spans.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from opentelemetry.trace import Link

from concilio.journal import events as e
from concilio.journal.clock import Clock
from concilio.journal.keys import Key
from concilio.journal.record import Record


@dataclass(eq=False, slots=True)
class Node:
    kind: Literal["run", "step", "call", "wait"]
    parent: Node | None
    opened: int
    """The index of an event, as `closed` is."""
    key: str = ""
    closed: int = -1
    facts: list[int] = field(default_factory=list)
    """Of a step: its events so far, also those that its earlier spans told."""
    span: Any = None


class SpanTree:
    def __init__(self) -> None:
        self.root = Node("run", None, 0)
        self._run: Node | None = self.root
        self._steps: dict[Key, Node] = {}
        self._calls: dict[str, Node] = {}
        self._waits: dict[str, Node] = {}
        self._facts: dict[str, list[int]] = {}

    def grow(self, events: Sequence[e.Event], index: int) -> list[Node]:
        """Take in the next event. Gives the spans that it closes, children first."""
        closed: list[Node] = []
        match event := events[index]:
            case e.CallStarted(key=key):
                parent = self._steps.get(event.key.place) or self._running(index)
                self._calls[key] = Node("call", parent, index, key)
            case e.CallEnded(key=key):
                closed = [self._calls.pop(key)]
            case e.StepStarted(key=key) | e.StepReopened(key=key):
                self._open_step(key, index)
            case e.StepEnded(key=key):
                self._facts[key].append(index)
                closed = [self._steps.pop(key)]
            case e.Asked(key=key):
                self._waits[key] = Node("wait", self.root, index, key)
            case e.Answered(key=key):
                closed = [self._waits.pop(key)]
            case e.Keyed() if event.key.place in self._facts:
                self._facts[event.key.place].append(index)
            case e.RunResumed():
                closed = self._lost_calls()
                if self._run is None:
                    self._running(index)
                    for key in list(self._steps):
                        self._open_step(key, index)
            case e.RunStopped():
                steps = list(self._steps.values()) if self._run else []
                closed = [*self._lost_calls(), *steps, self._running(index)]
                self._run = None
        for node in closed:
            node.closed = index
        return closed

    def _running(self, index: int) -> Node:
        self._run = self._run or Node("run", self.root, index)
        return self._run

    def _open_step(self, key: Key, index: int) -> None:
        facts = self._facts.setdefault(key, [])
        self._steps[key] = Node("step", self._running(index), index, key, facts=facts)

    def _lost_calls(self) -> list[Node]:
        calls, self._calls = self._calls, {}
        return list(calls.values())


@dataclass(frozen=True)
class TracedRun:
    """A run whose spans this process sends."""

    record: Record
    events: Sequence[e.Event]
    links: list[Link]
    tree: SpanTree = field(default_factory=SpanTree)
    clock: Clock = field(default_factory=Clock)
