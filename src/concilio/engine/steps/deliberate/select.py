"""The end of a deliberation: a winner, a tie to be settled, or the reason why there is none."""

from concilio.engine.gates import choice_among
from concilio.engine.steps.deliberate.visit import Deliberation
from concilio.journal import events as e
from concilio.journal.phrases import listed


def select(visit: Deliberation) -> e.StepEnded | None:
    """Ranks the step and settles any tie. Returns its failure, if it fails."""
    step, key = visit.step, visit.key("rank")
    run = visit.run
    ranked = visit.find(e.Ranked, key) or run.add(
        e.Ranked(key=key, ranking=run.rules.rank(run.record, step))
    )
    ranking = ranked.ranking
    if ranking.outcome == "no_valid_proposal":
        reasons = [
            f"{proposal.author} failed {verdict.validator}: {verdict.reason}"
            for proposal in step.proposals
            for verdict in proposal.final_verdicts
            if not verdict.passed
        ]
        return visit.failed("no_valid_proposal", "no proposal passed validation", *reasons)
    if ranking.winner is None:
        return visit.failed("unjudged", "the judge gave too few verdicts to name a winner")
    if ranking.is_level and visit.config.on_tie in ("ask", "fail"):
        valid = [proposal for proposal in step.proposals if proposal.valid]
        tied = [step.proposal(name) for name in ranking.tied] or valid
        judge = "the judge could not" if ranking.tied else "there is no judge to"
        tie = f"{judge} separate {listed([proposal.author for proposal in tied])}"
        if visit.config.on_tie == "fail":
            return visit.failed(ranking.outcome, f"{tie}, and `on_tie` is `fail`")
        key, prompt = visit.key("tie", step.reopened), f"In `{step.id}`, {tie}. Choose one."
        answer = run.ask_person(choice_among(step, tied, key, prompt))
        if not answer.approved:
            refusal = f"{answer.by.name} chose none: {answer.text}"
            return visit.failed(ranking.outcome, f"{tie}, and {refusal}")
    return None
