"""Who takes part in each step: the file's choices, under the caller's."""

from collections.abc import Iterator, Mapping
from itertools import cycle

from concilio.ceremony.council import Council, Seat, Setup
from concilio.ceremony.model import Ceremony, Config, Judge, Participant, Step
from concilio.errors import UsageError

PERSPECTIVES = {
    "pragmatist": "Prefer what is simplest to carry out with what is at hand.",
    "sceptic": "Doubt the assumptions, and look for the way that this fails.",
    "strategist": "Look past the first year: what this commits us to, and what it rules out.",
    "economist": "Count the full cost in money and time, and what else they could buy.",
    "operator": "Think of whoever must run, repair and support this every day.",
    "advocate": "Speak for the people who must use the result or live with it.",
    "analyst": "Go by the evidence and the numbers, and say what is not known.",
    "inventor": "Look for the option that the others have not thought of.",
}

HOW_TO_NAME_A_MODEL = """\
Pass --model (`model=` in Python), set CONCILIO_MODEL, or write `model:` in the ceremony:
    openai:NAME      with OPENAI_API_KEY
    anthropic:NAME   with ANTHROPIC_API_KEY
    vllm:NAME        any chat-completions server, at VLLM_BASE_URL
    ollama:NAME      Ollama, at OLLAMA_HOST or its usual address
    local:REPO       in process, with no key, such as local:HuggingFaceTB/SmolLM2-360M-Instruct
    ENDPOINT:NAME    an endpoint declared in concilio.toml
    noop             an echo, to try a ceremony's flow"""


def address(url: str) -> str:
    """An endpoint's address as ceremony files write it."""
    return url.strip().rstrip("/").removesuffix("/v1")


def provider_of(model: str) -> str:
    return model.partition(":")[0]


def cast(ceremony: Ceremony, setup: Setup, addresses: Mapping[str, str]) -> dict[str, Council]:
    """Each step's council. `addresses` holds the address of each configured endpoint by name."""
    setup = setup.model_copy(update={"default_model": ceremony.model or setup.default_model})
    return {step.id: _council(step, setup, addresses) for step in ceremony.steps}


def _council(step: Step, setup: Setup, addresses: Mapping[str, str]) -> Council:
    config = step.config
    if step.kind == "execute":
        return Council()
    given = cycle(setup.models)

    def model(own: str | None = None) -> str:
        return next(given) if setup.models else own or _model_of(step, setup, addresses)

    def first_model() -> str:
        return setup.models[0] if setup.models else _model_of(step, setup, addresses)

    fallbacks = setup.fallbacks or (() if setup.models else config.fallback)
    if step.kind == "delegate":
        workers = config.participants or [Participant()] * (len(setup.models) or 1)
        seats = tuple(
            Seat(
                id=f"p{n}", name=worker.name or f"worker {n}", persona="", model=model(worker.model)
            )
            for n, worker in enumerate(workers, 1)
        )
        leads = not config.briefs or config.join == "write"
        return Council(
            seats=seats, orchestrator=first_model() if leads else None, fallbacks=fallbacks
        )

    seats = tuple(
        Seat(id=f"p{n}", name=name, persona=persona, model=None if who.human else model(who.model))
        for n, (who, name, persona) in enumerate(_seated(config), 1)
    )
    judge = config.judge or Judge()
    ranks = judge.enabled and (len(seats) > 1 or bool(config.baseline))
    if not (ranks or judge.threshold is not None or _asks_a_model(config)):
        return Council(seats=seats, fallbacks=fallbacks)
    named = () if setup.models else judge.model
    judges = setup.judges or named or [seat.model for seat in seats if seat.model][:1]
    return Council(
        seats=seats,
        judges=tuple(judges or [first_model()]),
        method=(judge.method or "pairwise") if ranks else None,
        fallbacks=fallbacks,
    )


def _asks_a_model(config: Config) -> bool:
    evidence = config.output_contract.evidence if config.output_contract else None
    return any(v.question for v in config.validators) or bool(
        evidence and evidence.semantic_support
    )


def _seated(config: Config) -> Iterator[tuple[Participant, str, str]]:
    """Each seat's name and perspective. Those without get built-in ones, all distinct."""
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


def _model_of(step: Step, setup: Setup, addresses: Mapping[str, str]) -> str:
    config, default = step.config, setup.default_model
    if config.model or config.agent_kind == "noop":
        return config.model or "noop"
    kind: str | None = config.agent_kind
    if endpoint := config.provider.endpoint:
        configured = [name for name, url in addresses.items() if address(url) == address(endpoint)]
        if not configured:
            raise UsageError(
                f"step `{step.id}` would send its prompts to {endpoint}, which is not configured",
                f"To allow it, set VLLM_BASE_URL={address(endpoint)}/v1 or declare it in "
                "concilio.toml. Or pass --model to use a model of your own.",
            )
        kind = kind if kind in configured else configured[0]
    if config.provider.model and (kind or default):
        return f"{kind or provider_of(default or '')}:{config.provider.model}"
    if default and kind in (None, provider_of(default)):
        return default
    if kind:
        other = f", and the default model is {default}" if default else ""
        raise UsageError(
            f"step `{step.id}` is for `{kind}` but names no model{other}",
            f"Pass --model to run it on any model, or set CONCILIO_MODEL={kind}:NAME.",
        )
    raise UsageError(f"step `{step.id}` has no model", HOW_TO_NAME_A_MODEL)
