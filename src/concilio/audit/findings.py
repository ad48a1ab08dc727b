"""What the statistics say is wrong, and what to try. A few runs raise no alarm by chance."""

from collections.abc import Iterator

from concilio.audit.tallies import Pattern, Statistics
from concilio.journal.confidence import wilson
from concilio.text.strings import count

ANOTHER_JUDGE = "Try a stronger --judge; `concilio calibrate` measures one first."
SHARPEN = "Give the judge `criteria` that tell proposals apart, or the seats different personas."
FEWER_ROUNDS = "Set `rounds: 0` to save those calls, or give the seats a stronger model."

FAULTS = {
    "no_quorum": ("too few seats made a proposal", "Mend the model or add a --fallback; resume."),
    "no_valid_proposal": ("no proposal passed validation", "State the checks in the prompt."),
    "failed": ("the step failed", "`concilio why` gives the cause; then resume."),
    "order": ("the judge followed the order shown", ANOTHER_JUDGE),
    "lost_to_one_model": ("the winner lost to one model's plain answer", "Try `num_agents: 1`."),
    "blocker": ("the winner has an open blocker", "Add a round, or guard on `open_blockers`."),
    "lost_to_first_draft": ("the winner lost to its own first draft", FEWER_ROUNDS),
    "override": ("a person overrode the judge", "Put their reason among the judge's `criteria`."),
    "overruled": ("the judge overruled most seats", "Examine it with `concilio calibrate`."),
    "split": ("no position had most seats", "Give the seats more facts, or name the `options`."),
    "tied": ("the judge could not separate the best", SHARPEN),
    "fragile": ("the winner rests on one order or one judge", "Try `concilio rejudge`."),
    "short": ("it went ahead short of seats", "Add a --fallback model."),
    "skipped": ("a critique or a revision was skipped", "`concilio why` says which, and why."),
    "unchanged": ("objections changed no proposal", FEWER_ROUNDS),
}
"""What makes a deliberation poor, gravest first: how to say it, and what to try."""

NEVER_WINS_FROM = 3
"""A seat due this many wins has none by chance about one time in twenty."""


def share(part: int, whole: int) -> str:
    return f"{part:,} of {whole:,} ({part / whole:.0%})" if whole else "none"


def surely_above(rate: float, part: int, whole: int) -> bool:
    """Whether the lower end of Wilson's one-sided 95% interval is above the rate."""
    return whole > 0 and wilson(part / whole, whole, z=1.645)[0] > rate


def findings(stats: Statistics) -> Iterator[Pattern]:
    yield from _judges(stats)
    for step in stats.steps:
        name = f"{step.ceremony}/{step.step}"
        if surely_above(0.1, step.failed, step.deliberations) and step.failed > 1:
            text = f"{name} failed in {share(step.failed, step.deliberations)} deliberations"
            yield Pattern(text=text, advice="`concilio list --status failed` shows the runs.")
        if surely_above(0.3, step.tied, step.deliberations) and step.tied > 2:
            text = f"{name} tied in {share(step.tied, step.deliberations)} deliberations"
            yield Pattern(text=text, advice=SHARPEN)
        if surely_above(0.6, idle := step.reviewed - step.changed, step.reviewed):
            text = f"in {name}, critique changed nothing in {share(idle, step.reviewed)} proposals"
            yield Pattern(text=text, advice=FEWER_ROUNDS)
    for seat in stats.seats:
        if seat.wins == 0 and seat.even_share >= NEVER_WINS_FROM:
            yield Pattern(
                text=f"{seat.name} ({seat.model or 'a person'}) never won in {seat.ceremony}, "
                f"in {count(seat.contests, 'contest')}",
                advice="Change its persona or model, or drop it if its critiques add little.",
            )
    for model in stats.models:
        if surely_above(0.05, model.failed, model.calls):
            yield Pattern(
                text=f"{share(model.failed, model.calls)} calls to {model.model} failed, "
                f"most often as {next(iter(model.failures))}",
                advice="`concilio why` gives each remedy. A --fallback model keeps runs going.",
            )
    if stats.deliberations:
        yield _earned(stats, "one_model", "the council", "one model's plain answer")
    if stats.reviews.changed:
        yield _earned(stats, "first_draft", "critique", "its own first draft")


def _judges(stats: Statistics) -> Iterator[Pattern]:
    for judge in stats.judges:
        if surely_above(0.3, judge.by_position, judge.pairs) and judge.pairs > 3:
            yield Pattern(
                text=f"{judge.judge} follows the order: the same position won both ways in "
                f"{share(judge.by_position, judge.pairs)} pairs",
                advice=ANOTHER_JUDGE,
            )
        if surely_above(0.65, judge.longer, judge.unequal):
            yield Pattern(
                text=f"{judge.judge} may follow length: the longer text won "
                f"{share(judge.longer, judge.unequal)} pairs",
                advice="Add a `max_words` validator, or put brevity among the judge's `criteria`.",
            )
        if not judge.calibrated:
            yield Pattern(
                text=f"{judge.judge} judged {count(judge.deliberations, 'deliberation')} "
                "with no calibration above chance",
                advice="Measure it with `concilio calibrate`.",
            )
    if own := stats.flags.get("own_judge"):
        yield Pattern(
            text=f"the judge's model also wrote a proposal in {share(own, stats.deliberations)} "
            "deliberations",
            advice="Name a --judge that holds no seat.",
        )


def _earned(stats: Statistics, against: str, what: str, rival: str) -> Pattern:
    better, tied, worse = (stats.baselines[against].get(n, 0) for n in ("better", "tied", "worse"))
    if not (trials := better + tied + worse):
        return Pattern(
            text=f"nothing shows whether {what} earns its cost",
            advice=f"Set `baseline: true` to judge each winner against {rival}.",
        )
    score = f"the winner beat {rival} {count(better, 'time')}, tied {tied:,} and lost {worse:,}"
    if surely_above(0.5, better, trials):
        return Pattern(text=f"{what} earned its cost: {score}", advice="", doubt=False)
    if surely_above(0.5, tied + worse, trials):
        advice = "Try `num_agents: 1`." if against == "one_model" else FEWER_ROUNDS
        return Pattern(text=f"{what} did not earn its cost: {score}", advice=advice)
    return Pattern(
        text=f"it is not yet clear whether {what} earns its cost: {score}",
        advice="Keep `baseline: true` for more runs.",
    )
