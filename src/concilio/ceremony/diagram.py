"""A ceremony as a Mermaid flowchart."""

import re

from concilio.ceremony.model import Ceremony, Step, Transition
from concilio.ceremony.steps import DeliberateConfig
from concilio.text.strings import count, one_line


def mermaid(ceremony: Ceremony) -> str:
    """`ceremony` is in its long form."""
    nodes = {state.id: f"s{number}" for number, state in enumerate(ceremony.states)}
    lines = ["flowchart TD"]
    for state in ceremony.states:
        label = "<br>".join(map(_text, [state.id, *map(_step, ceremony.steps_in(state.id))]))
        lines.append(
            f"    {nodes[state.id]}" + (f'(["{label}"])' if state.terminal else f'["{label}"]')
        )
    for way in ceremony.transitions:
        label = _text(condition(ceremony, way))
        arrow = f'-->|"{label}"|' if label else "-->"
        lines.append(f"    {nodes[way.source]} {arrow} {nodes[way.to]}")
    return "\n".join(lines)


def condition(ceremony: Ceremony, way: Transition) -> str:
    """What opens a transition, beyond its steps having completed."""
    parts = [way.when]
    for name in way.guards:
        guard = ceremony.guards[name]
        step, status = guard.step_status or ("", "COMPLETED")
        parts += [guard.when, f"{step} {status.lower()}" if status != "COMPLETED" else None]
        parts.append(f"a person approves {name}" if guard.human else None)
    return " and ".join(filter(None, parts)) or way.trigger or ""


def _step(step: Step) -> str:
    config = step.config
    about = count(config.seats, "seat") if isinstance(config, DeliberateConfig) else step.kind
    return f"{step.id} ({about})"


def _text(label: str) -> str:
    return re.sub(r"""["#&<>`|%;]""", lambda match: f"#{ord(match[0])};", one_line(label))
