"""Each seat's name and perspective. Seats that the file leaves unlabelled get built-in ones."""

from collections.abc import Iterator

from concilio.ceremony.casting import ModelPicker
from concilio.ceremony.council import Seat
from concilio.ceremony.steps import DeliberateConfig, Participant, UniteConfig

PERSPECTIVES = {
    "pragmatist": "Look for what is simplest to carry out with what is at hand.",
    "sceptic": "Doubt the assumptions, and look for the way that this fails.",
    "strategist": "Look past the first year: what this commits us to, and what it rules out.",
    "economist": "Count the full cost in money and time, and what else they could buy.",
    "operator": "Think of whoever must run, repair and support this every day.",
    "advocate": "Speak for the people who must use the result or live with it.",
    "analyst": "Go by the evidence and the numbers, and say what is not known.",
    "inventor": "Look for the option that the others have not thought of.",
}


def seats_of(config: DeliberateConfig | UniteConfig, models: ModelPicker) -> tuple[Seat, ...]:
    return tuple(
        Seat(id=f"p{n}", name=name, persona=persona, model=model)
        for n, (who, name, persona) in enumerate(seated(config), 1)
        for model in [None if who.human else models.next(who.model)]
    )


def seated(config: DeliberateConfig | UniteConfig) -> Iterator[tuple[Participant, str, str]]:
    """Each participant with its name and perspective, all distinct."""
    labels = {who.name for who in config.participants}
    spare = ((name, text) for name, text in _perspectives() if name not in labels)
    unlabelled = [Participant()] * (config.seats - len(config.participants))
    for number, who in enumerate([*config.participants, *unlabelled], 1):
        if who.name or who.persona or who.human:
            name = who.name or f"seat {number}"
            yield who, name, who.persona or name
        else:
            yield who, *next(spare)


def _perspectives() -> Iterator[tuple[str, str]]:
    yield from PERSPECTIVES.items()
    names = list(PERSPECTIVES)
    for shift in range(1, len(names)):
        for first, second in zip(names, names[shift:] + names[:shift], strict=True):
            yield f"{first}-{second}", f"{PERSPECTIVES[first]} Then: {PERSPECTIVES[second]}"
