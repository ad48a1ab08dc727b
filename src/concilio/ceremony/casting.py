"""Who takes part in each step: the file's choices, under the caller's."""

from collections.abc import Mapping
from itertools import cycle

from concilio.ceremony.council import Council, Setup
from concilio.ceremony.model import Ceremony, Step
from concilio.ceremony.steps import ModelConfig
from concilio.errors import UsageError

KINDS_OF_MODEL = """\
    openai:NAME      with OPENAI_API_KEY; likewise anthropic:, gemini: and openrouter:
    bedrock:NAME     with your cloud's usual credentials; likewise azure: and vertex:
    vllm:NAME        any chat-completions server, at VLLM_BASE_URL
    ollama:NAME      Ollama, at OLLAMA_HOST or its usual address
    local:REPO       in process, with no key: local:ibm-granite/granite-3.3-2b-instruct
    ENDPOINT:NAME    a server, or a program such as a coding assistant, in concilio.toml
    noop             an echo, to try a ceremony's flow"""


def no_model(message: str) -> UsageError:
    fix = (
        "Pass --model (`model` in a program), set CONCILIO_MODEL, or write `model` in "
        f"concilio.toml or the ceremony:\n{KINDS_OF_MODEL}\n"
        "  `concilio models` shows which are ready."
    )
    remote_fix = (
        "Name one in the request, such as `noop` to try the flow. Or have whoever runs this server "
        "start it with --model, as in `--model openai:NAME` with OPENAI_API_KEY set; "
        "`concilio models` shows them which are ready."
    )
    return UsageError(message, fix, remote_fix)


def address(url: str) -> str:
    """An endpoint's address as ceremony files write it."""
    return url.strip().rstrip("/").removesuffix("/v1")


def provider_of(model: str) -> str:
    return model.partition(":")[0]


def cast(ceremony: Ceremony, setup: Setup, addresses: Mapping[str, str]) -> dict[str, Council]:
    """Each step's council. `addresses` holds the address of each configured endpoint by name."""
    if ceremony.model:
        setup = setup.model_copy(
            update={"default_model": ceremony.model, "usual_council": (), "usual_judges": ()}
        )
    return {s.id: s.config.cast(ModelPicker(s, setup, addresses)) for s in ceremony.steps}


class ModelPicker:
    """Chooses one step's models. Those that the caller gave replace those in the file."""

    def __init__(self, step: Step, setup: Setup, addresses: Mapping[str, str]) -> None:
        self.setup, self._step, self._addresses = setup, step, addresses
        self._given = cycle(setup.models)
        config = step.config
        self._is_free = isinstance(config, ModelConfig) and not (
            config.model or config.agent_kind or config.provider.model or config.provider.endpoint
        )
        self._usual = cycle(setup.usual_council if self._is_free else ())

    def next(self, own: str | None = None) -> str:
        """The model for the next seat, whose `own` is the one that the file names for it."""
        if self.setup.models:
            return next(self._given)
        return own or next(self._usual, None) or self.first()

    def judges(self, own: tuple[str, ...]) -> tuple[str, ...]:
        """Those that the caller, the file or the operator names, if any does."""
        usual = self.setup.usual_judges if self._is_free else ()
        return self.setup.judges or (() if self.setup.models else own or usual)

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
    raise no_model(f"step `{step.id}` has no model")
