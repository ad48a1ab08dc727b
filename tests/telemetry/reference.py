"""Prints docs/metrics.md, from the instruments and the alert rules."""

import yaml

from concilio.telemetry import instruments, labels
from concilio.telemetry.metrics import Metrics
from tests.telemetry.scrapes import FILES

PAGE = """\
# Metrics

<!-- Generated: python -m tests.telemetry.reference > docs/metrics.md -->

`concilio serve` and `concilio worker` answer Prometheus at `/metrics`. Each process counts the
events that it stored, so scrape every one and sum. [Telemetry](telemetry.md) shows how a program
of your own serves them. Every name starts with `concilio_`; on Linux the usual `process_` metrics
come with them.

| Metric | Type | Labels | Meaning |
|---|---|---|---|
{metrics}

Durations have buckets from {shortest} s to {longest} s; those of NATS start at {briefest} s.
Series start at zero when their ceremony or model is first seen, so that `rate` sees the first of a
rare event. A call that was dropped because its run or step stopped is no error.

## Label values

| Label | Values |
|---|---|
{values}

Whoever submits a ceremony chooses its names, so a process keeps a limited number of them, each cut
to {length} characters. Later ones count under `{other}`. The ceremonies that a server holds when it
starts always have their series, and take none of this room.

| Label | Most names |
|---|---|
{limits}

## Alerts

The rules and their thresholds are in [alerts.yaml](../deploy/helm/concilio/files/alerts.yaml), and
the Grafana dashboard is [dashboard.json](../deploy/helm/concilio/files/dashboard.json).

| Alert | Severity | After | What to do |
|---|---|---|---|
{alerts}
"""

VALUES = {
    "`outcome` of a ceremony": labels.ENDINGS,
    "`outcome` of a deliberation": labels.OUTCOMES,
    "`status`": labels.STEP_ENDINGS,
    "`answer`": labels.ANSWERS,
    "`agreement`": labels.AGREEMENTS,
    "`operation`": labels.OPERATIONS.values(),
    "`token_type`": labels.TOKEN_TYPES,
    "`error_kind`": labels.ERROR_KINDS,
}


def _code(names):
    return ", ".join(f"`{name}`" for name in names)


def _rows(rows):
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows)


def _metrics():
    metrics = Metrics()
    for family in metrics.collect():
        name = family.name + ("_total" if family.type == "counter" else "")
        if name in metrics.labels:
            suffix = name.removeprefix(instruments.PREFIX)
            yield f"`{suffix}`", family.type, _code(metrics.labels[name]), family.documentation


def page():
    groups = yaml.safe_load((FILES / "alerts.yaml").read_text())["groups"]
    return PAGE.format(
        metrics=_rows(_metrics()),
        shortest=instruments.SECONDS[0],
        longest=f"{instruments.SECONDS[-1]:,}",
        briefest=instruments.BRIEF_SECONDS[0],
        values=_rows((label, _code(values)) for label, values in VALUES.items()),
        length=labels.LONGEST,
        other=labels.OTHER,
        limits=_rows((f"`{label}`", most) for label, most in labels.MOST.items()),
        alerts=_rows(
            (f"`{r['alert']}`", r["labels"]["severity"], r["for"], r["annotations"]["description"])
            for group in groups
            for r in group["rules"]
        ),
    )


if __name__ == "__main__":
    print(page(), end="")
