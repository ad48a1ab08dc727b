"""Who takes part in a step, and the models and limits that the caller chose."""

from concilio.values import Method, Text, Value


class Setup(Value):
    """What the caller chose for a run, over and above the ceremony."""

    models: tuple[Text, ...] = ()
    judges: tuple[Text, ...] = ()
    fallbacks: tuple[Text, ...] = ()
    default_model: Text | None = None
    usual_council: tuple[Text, ...] = ()
    """Where the operator names several default models: all of them, for seats to take in turn."""
    usual_judges: tuple[Text, ...] = ()
    budget: float | None = None
    max_calls: int | None = None
    step_timeout: float | None = None
    fast: bool = False
    ceiling: float | None = None
    """The limit while there is no `budget`. It counts only the models that have a price."""

    @property
    def council_size(self) -> int:
        """How many models there are for the seats, where there are several."""
        return len(self.models or self.usual_council)

    @property
    def spending_limit(self) -> float | None:
        return self.ceiling if self.budget is None else self.budget


class Seat(Value):
    id: str
    """Also the id of the seat's proposal."""
    name: Text
    persona: Text
    model: Text | None = None
    """None for a person."""


class Council(Value):
    """Who takes part in one step. A delegate step's seats are its workers."""

    seats: tuple[Seat, ...] = ()
    judges: tuple[Text, ...] = ()
    method: Method | None = None
    """None where proposals are not ranked; the judges may still serve as validators."""
    orchestrator: Text | None = None
    fallbacks: tuple[Text, ...] = ()

    @property
    def models(self) -> list[str]:
        named = [*(seat.model for seat in self.seats), self.orchestrator, *self.judges]
        return list(dict.fromkeys(filter(None, named)))
