"""Every Prometheus metric, declared once. The reference in the docs is generated from this."""

from collections.abc import Iterator, Sequence

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    Metric,
    ProcessCollector,
    generate_latest,
)

PREFIX = "concilio_"
SECONDS = (0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 30, 60, 120, 300, 600, 1200, 1800, 3600)
BRIEF_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30, 300, 3600)
SCORES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1)


class Instruments:
    """In a registry of their own, so that a program may hold several beside its own metrics."""

    content_type = "text/plain; version=0.0.4; charset=utf-8"

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        self.labels: dict[str, list[str]] = {}
        """Each metric's labels, by its full name."""
        counter, gauge, histogram = self._counter, self._gauge, self._histogram

        self.ceremonies = counter(
            "ceremony_completed_total",
            "ceremony outcome",
            "Runs that ended. One that fails and is resumed counts again when it next ends.",
        )
        self.ceremony_seconds = histogram(
            "ceremony_duration_seconds",
            "ceremony",
            "Time from a run's start to its end, without the time that it lay stopped.",
        )
        self.steps = counter("ceremony_step_total", "ceremony step status", "Steps that ended.")
        self.step_seconds = histogram(
            "ceremony_step_duration_seconds",
            "ceremony step",
            "Time that a step took, without the time that its run lay stopped.",
        )
        self.blocked = counter(
            "ceremony_transition_blocked_total",
            "ceremony from_state",
            "Runs that failed because a state's steps were done and no transition was open.",
        )

        self.deliberations = counter(
            "deliberation_completed_total", "specialty outcome", "Deliberations that ended."
        )
        self.deliberation_seconds = histogram(
            "deliberation_duration_seconds", "specialty", "Time that a deliberation took."
        )
        self.winner_score = histogram(
            "deliberation_winner_score",
            "specialty",
            "The winner's score from 0 to 1, where a judge gave it one.",
            SCORES,
        )
        self.agreements = counter(
            "deliberation_agreement_total",
            "specialty agreement",
            "Completed deliberations whose drafts were grouped, by how far the seats agreed.",
        )
        self.objections = counter(
            "deliberation_objections_total",
            "specialty answer",
            "Objections in completed deliberations, by what came of them.",
        )

        self.judge_seconds = histogram(
            "judge_latency_seconds",
            "model",
            "Time of each attempt to group, compare, rate or validate, failed ones included.",
        )
        self.judge_score = histogram(
            "judge_score",
            "model",
            "Each rating, and each comparison's preference for the text shown first.",
            SCORES,
        )
        self.judge_errors = counter(
            "judge_errors_total", "model error_kind", "A judge's attempts that failed."
        )
        self.judge_tokens = counter(
            "judge_tokens_total", "model token_type", "A judge's share of the providers' tokens."
        )
        self.discrimination = counter(
            "judge_discrimination_total",
            "specialty result",
            "Judged deliberations: a `tie`, `agreed` if the first valid seat led, or `reranked`.",
        )
        self.orders = counter(
            "judge_order_agreement_total",
            "model result",
            "Pairs judged in both orders: the same text won (`agreed`), the same position won "
            "(`followed_order`), or a verdict was exactly even (`undecided`).",
        )
        self.lengths = counter(
            "judge_winner_length_total",
            "specialty result",
            "Deliberations that the judge decided, by whether the `longest` valid text won, a "
            "`shorter` one, or one that is `equal` to the longest of its rivals.",
        )

        self.call_seconds = histogram(
            "provider_request_duration_seconds",
            "provider operation",
            "Time of each attempt at a model call, the judge's and failed ones included.",
        )
        self.errors = counter(
            "provider_errors_total", "provider error_kind", "Attempts that failed."
        )
        self.tokens = counter(
            "provider_tokens_total", "provider token_type", "Tokens, as the servers reported them."
        )
        self.cached_tokens = counter(
            "provider_cached_tokens_total",
            "provider",
            "Those of the prompt tokens that a server read from its cache.",
        )
        self.cost = counter(
            "provider_cost_usd_total",
            "provider",
            "US dollars that priced calls were charged, with the reserves of those that broke off.",
        )
        self.unpriced = counter(
            "provider_unpriced_replies_total",
            "provider",
            "Replies whose cost is unknown, and so is missing from the dollars.",
        )
        self.in_flight = gauge("provider_in_flight", "provider", "Model calls under way.")

        self.runs_running = gauge("runs_running", "", "Runs that this process drives.")
        self.runs_queued = gauge(
            "runs_queued",
            "",
            "Runs that no process has taken up yet. Across replicas, take the max.",
        )
        self.runs_waiting = gauge(
            "runs_waiting",
            "",
            "Runs that wait for a person or for budget. Across replicas, take the max.",
        )
        self.nats_publish_seconds = histogram(
            "nats_publish_duration_seconds",
            "subject_kind",
            "Time until JetStream acknowledged a message.",
            BRIEF_SECONDS,
        )
        self.nats_publish_errors = counter(
            "nats_publish_errors_total", "subject_kind", "Attempts to publish that failed."
        )
        self.pool_in_use = gauge("postgres_pool_in_use", "", "Postgres connections in use.")
        self.pool_size = gauge(
            "postgres_pool_size", "", "The most that may be in use at once. 0 on SQLite."
        )
        ProcessCollector(registry=self.registry)

    def collect(self) -> Iterator[Metric]:
        """The families without their `_created` samples, which Prometheus would keep as series."""
        for family in self.registry.collect():
            family.samples = [s for s in family.samples if not s.name.endswith("_created")]
            yield family

    def exposition(self) -> bytes:
        """The body of `/metrics`. Any thread may call this."""
        return generate_latest(self)

    def _named(self, suffix: str, labels: str, meaning: str) -> tuple[str, str, list[str]]:
        self.labels[PREFIX + suffix] = labels.split()
        return PREFIX + suffix, meaning, labels.split()

    def _counter(self, suffix: str, labels: str, meaning: str) -> Counter:
        return Counter(*self._named(suffix, labels, meaning), registry=self.registry)

    def _gauge(self, suffix: str, labels: str, meaning: str) -> Gauge:
        return Gauge(*self._named(suffix, labels, meaning), registry=self.registry)

    def _histogram(
        self, suffix: str, labels: str, meaning: str, buckets: Sequence[float] = SECONDS
    ) -> Histogram:
        named = self._named(suffix, labels, meaning)
        return Histogram(*named, registry=self.registry, buckets=buckets)
