"""Who takes part in each step: the file's choices, under the caller's."""

from collections.abc import Mapping
from itertools import cycle

from concilio.ceremony.council import Council, Setup
from concilio.ceremony.model import Ceremony, Step
from concilio.ceremony.steps import ModelConfig
from concilio.errors import UsageError

HOW_TO_NAME_A_MODEL = """\
Pass --model (`model` in a program), set CONCILIO_MODEL, or write `model:` in the ceremony:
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
    return {s.id: s.config.cast(ModelPicker(s, setup, addresses)) for s in ceremony.steps}


class ModelPicker:
    """Chooses one step's models. Those that the caller gave replace those in the file."""

    def __init__(self, step: Step, setup: Setup, addresses: Mapping[str, str]) -> None:
        self.setup, self._step, self._addresses = setup, step, addresses
        self._given = cycle(setup.models)

    def next(self, own: str | None = None) -> str:
        """The model for the next seat, whose `own` is the one that the file names for it."""
        return next(self._given) if self.setup.models else own or self.first()

    def first(self) -> str:
        given = self.setup.models
        return given[0] if given else _model_of(self._step, self.setup, self._addresses)

    def fallbacks(self, own: tuple[str, ...]) -> tuple[str, ...]:
        return self.setup.fallbacks or (() if self.setup.models else own)


def _model_of(step: Step, setup: Setup, addresses: Mapping[str, str]) -> str:
    config, default = step.config, setup.default_model
    assert isinstance(config, ModelConfig)
    if config.model or config.agent_kind == "noop":
        return config.model or "noop"
    kind: str | None = config.agent_kind
    if endpoint := config.provider.endpoint:
        configured = [name for name, url in addresses.items() if address(url) == address(endpoint)]
        if not configured:
            raise UsageError(
                f"step `{step.id}` would send its prompts to {endpoint}, which is not configured",
                f"To allow it, set VLLM_BASE_URL={address(endpoint)}/v1 or declare it in "
                "concilio.toml. Or give the run a model of your own (--model, or `model`).",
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
            f"Give the run any model (--model, or `model`), or set CONCILIO_MODEL={kind}:NAME.",
        )
    raise UsageError(f"step `{step.id}` has no model", HOW_TO_NAME_A_MODEL)
