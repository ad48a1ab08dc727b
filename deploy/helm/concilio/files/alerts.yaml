# Prometheus rules. A share is only judged once it rests on enough cases.
groups:
  - name: concilio.decisions
    rules:
      - alert: ConcilioNoValidProposal
        expr: |
          sum by (namespace, specialty) (increase(concilio_deliberation_completed_total{outcome="no_valid_proposal"}[1h]))
            / (sum by (namespace, specialty) (increase(concilio_deliberation_completed_total[1h])) >= 5)
            > 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of {{ $labels.specialty }} deliberations had no valid proposal."
          description: "Read the validators' reasons: concilio list --outcome no_valid_proposal, then concilio why RUN."

      - alert: ConcilioRunsFailing
        # A person who rejects or cancels a run has not made it fail.
        expr: |
          sum by (namespace, ceremony) (increase(concilio_ceremony_completed_total{outcome="completed"}[1h]))
            / (sum by (namespace, ceremony) (increase(concilio_ceremony_completed_total{outcome=~"completed|failed"}[1h])) >= 5)
            < 0.9
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Only {{ $value | humanizePercentage }} of {{ $labels.ceremony }} runs completed."
          description: "Find the cause with concilio list --status failed. Once it is mended, concilio resume RUN repeats no call."

  - name: concilio.judge
    rules:
      - alert: ConcilioJudgeErrors
        expr: |
          sum by (namespace, model) (increase(concilio_judge_errors_total[15m]))
            / (sum by (namespace, model) (increase(concilio_judge_latency_seconds_count[15m])) >= 20)
            > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the calls to the judge {{ $labels.model }} failed."
          description: "The error_kind of concilio_judge_errors_total says how."

      - alert: ConcilioJudgeMostlyTies
        expr: |
          sum by (namespace, specialty) (increase(concilio_judge_discrimination_total{result="tie"}[6h]))
            / (sum by (namespace, specialty) (increase(concilio_judge_discrimination_total[6h])) >= 10)
            > 0.5
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The judge tied {{ $value | humanizePercentage }} of {{ $labels.specialty }} deliberations."
          description: "The tie rule picks these winners. Give the seats more distinct perspectives, or try another judge with concilio rejudge."

      - alert: ConcilioJudgeFollowsOrder
        # A coin follows the order in half of its pairs.
        expr: |
          sum by (namespace, model) (increase(concilio_judge_order_agreement_total{result="followed_order"}[6h]))
            / (sum by (namespace, model) (increase(concilio_judge_order_agreement_total[6h])) >= 30)
            > 0.5
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The judge {{ $labels.model }} followed the order shown in {{ $value | humanizePercentage }} of its pairs."
          description: "Its verdicts depend on position more than on the text. Measure it with concilio calibrate."

  - name: concilio.services
    rules:
      - alert: ConcilioRateLimited
        expr: |
          sum by (namespace, provider) (increase(concilio_provider_errors_total{error_kind="rate_limited"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.provider }} has been limiting the rate of calls for 15 minutes."
          description: "Raise the quota, or lower the endpoint's concurrency in concilio.toml."

      - alert: ConcilioPoolNearlyFull
        expr: |
          avg_over_time(concilio_postgres_pool_in_use[5m]) / (concilio_postgres_pool_size > 0) > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of its Postgres connections."
          description: "Calls wait for commits. Look for a slow database before you enlarge the pool."

      - alert: ConcilioPublishErrors
        expr: |
          sum by (namespace, subject_kind) (increase(concilio_nats_publish_errors_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Publishing {{ $labels.subject_kind }} to NATS has been failing for 10 minutes."
          description: "Messages are late, not lost: they are sent from the journal once JetStream accepts them."

      - alert: ConcilioQueueGrowing
        expr: |
          max by (namespace) (concilio_runs_queued) > 10
            and deriv((max by (namespace) (concilio_runs_queued))[15m:1m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} runs are queued, and the queue has been growing for 15 minutes."
          description: "Check that workers are up, and add some if the providers have room."
