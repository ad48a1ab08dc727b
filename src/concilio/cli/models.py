"""`models`: what is configured, and what one model can do."""

from collections.abc import Iterator

from rich.console import RenderableType

from concilio.api.engine import Engine
from concilio.api.probe import EndpointStatus, ModelReport, endpoint_statuses, probe
from concilio.cli.session import CommonFlags, with_engine
from concilio.cli.terminal import emit, grid, line, print_json
from concilio.journal.phrases import duration, money
from concilio.values import CompactModel


class Listing(CompactModel):
    settings: str
    council: tuple[str, ...]
    judges: tuple[str, ...]
    ceiling: float
    endpoints: list[EndpointStatus]


def models(name: str | None = None, /, *, flags: CommonFlags = CommonFlags()) -> int:  # noqa: B008
    """List the providers and what each still lacks, or try one model.

    Parameters
    ----------
    name
        A model, such as openai:NAME. It gets one small call.
    """
    if name:
        report = with_engine(flags, lambda engine: probe(engine.wiring, name))
        print_json(report) if flags.json else emit(_report_parts(report))
    else:
        listing = with_engine(flags, _listing)
        print_json(listing) if flags.json else emit(_listing_parts(listing))
    return 0


async def _listing(engine: Engine) -> Listing:
    settings = engine.settings
    return Listing(
        settings=str(settings.config),
        council=settings.usual_models,
        judges=settings.usual_judges,
        ceiling=settings.ceiling,
        endpoints=endpoint_statuses(engine.wiring),
    )


def _listing_parts(listing: Listing) -> Iterator[RenderableType]:
    table = grid("provider", "", "")
    for it in listing.endpoints:
        if it.lacks:
            state, note = (f"needs {it.lacks}", "yellow"), it.fix
        elif it.signs_in:
            state, note = ("not checked", "dim"), "It uses this machine's cloud credentials."
        else:
            state, note = ("set up", "green"), it.place
        table.add_row(line(f"{it.name}:"), line(state), line(note))
    yield table
    yield ""
    council = ", ".join(listing.council) or "none. Set CONCILIO_MODEL, or `model` in the settings."
    yield line(("Usual council: ", "dim"), council)
    yield line(("Usual judge: ", "dim"), ", ".join(listing.judges) or "the first seat's model")
    yield line(("Ceiling: ", "dim"), f"{money(listing.ceiling)} a run")
    yield line(("Settings: ", "dim"), listing.settings)
    yield line(("Try one: ", "dim"), ("concilio models PROVIDER:NAME", "bold"))
    yield line(("With no key: ", "dim"), "local:ibm-granite/granite-3.3-2b-instruct")


def _report_parts(report: ModelReport) -> Iterator[RenderableType]:
    served = f" as {report.served_by}" if report.served_by else ""
    yield line((report.model, "bold"), f" answered{served} in {duration(report.seconds)}")
    prices, tokens = report.prices, report.tokens
    each = ", ".join(f"${price:g} {of}" for of, price in (prices or {}).items())
    rows = {
        "a test verdict": "right" if report.judges else "wrong or unreadable: a poor judge",
        "schemas": "taken" if report.schemas else "not enforced; replies are checked here",
        "log probabilities": "yes" if report.logprobs else "no; verdicts count whole",
        "streaming": "yes" if report.streams else "no",
        "reasoning": "yes" if report.thinks else "none seen",
        "context": f"{report.context:,} tokens" if report.context else "unknown: set `context`",
        "price": f"{each}, a million tokens" if prices else "unknown: no budget can count it",
        "this call": f"{tokens.input:,} tokens in, {tokens.output:,} out, {money(report.cost)}"
        if tokens
        else "tokens not reported",
    }
    table = grid("", "")
    for label, value in rows.items():
        table.add_row(line((label, "dim")), line(value))
    yield table
