"""The end of a deliberation: a winner, a tie to be settled, or the reason why there is none."""

from concilio.engine.steps.deliberate.visit import Deliberation
from concilio.journal import events as e
from concilio.journal.phrases import listed


def select(visit: Deliberation) -> e.StepEnded:
    step, key = visit.step, visit.key("rank")
    run = visit.run
    ranked = visit.find(e.Ranked, key) or run.add(e.Ranked(key=key, ranking=run.rules.rank(step)))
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
    if ranking.is_level and visit.config.on_tie != "pick":
        valid = [proposal for proposal in step.proposals if proposal.valid]
        tied = [step.proposal(name) for name in ranking.tied] or valid
        judge = "the judge could not" if ranking.tied else "there is no judge to"
        tie = f"{judge} separate {listed([proposal.author for proposal in tied])}"
        if visit.config.on_tie == "fail":
            return visit.failed(ranking.outcome, f"{tie}, and `on_tie` is `fail`")
        answer = visit.run.ask_person(
            e.Asked(
                key=visit.key("tie", step.reopened),
                kind="tie",
                subject=step.id,
                prompt=f"In `{step.id}`, {tie}. Choose one.",
                shown="\n\n".join(f"## {p.id}: {p.author}\n\n{p.text}" for p in tied),
                options=tuple(proposal.id for proposal in valid),
                options_of=step.key,
            )
        )
        if not answer.approved:
            refusal = f"{answer.by.name} chose none: {answer.text}"
            return visit.failed(ranking.outcome, f"{tie}, and {refusal}")
    return visit.ended(ranking.outcome)
