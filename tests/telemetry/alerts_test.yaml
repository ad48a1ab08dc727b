# Unit tests for `promtool test rules`. Beside each series that must fire stand those that must not.
rule_files: [../../deploy/helm/concilio/files/alerts.yaml]
evaluation_interval: 1m

tests:
  - name: more than a fifth with no valid proposal, out of enough
    interval: 1m
    input_series:
      - {series: 'concilio_deliberation_completed_total{specialty="bad", outcome="no_valid_proposal"}', values: 0+1x70}
      - {series: 'concilio_deliberation_completed_total{specialty="bad", outcome="clear"}', values: 0+3x70}
      - {series: 'concilio_deliberation_completed_total{specialty="fine", outcome="no_valid_proposal"}', values: 0+1x70}
      - {series: 'concilio_deliberation_completed_total{specialty="fine", outcome="clear"}', values: 0+5x70}
      - {series: 'concilio_deliberation_completed_total{specialty="rare", outcome="no_valid_proposal"}', values: 0x30 2x40}
    alert_rule_test:
      - {eval_time: 5m, alertname: ConcilioNoValidProposal}
      - eval_time: 70m
        alertname: ConcilioNoValidProposal
        exp_alerts:
          - exp_labels: {severity: warning, specialty: bad}
            exp_annotations:
              summary: 25% of bad deliberations had no valid proposal.
              description: "Read the validators' reasons: concilio list --outcome no_valid_proposal, then concilio why RUN."

  - name: completion below nine in ten, whatever people reject or cancel
    interval: 1m
    input_series:
      - {series: 'concilio_ceremony_completed_total{ceremony="bad", outcome="completed"}', values: 0+7x70}
      - {series: 'concilio_ceremony_completed_total{ceremony="bad", outcome="failed"}', values: 0+1x70}
      - {series: 'concilio_ceremony_completed_total{ceremony="fine", outcome="completed"}', values: 0+10x70}
      - {series: 'concilio_ceremony_completed_total{ceremony="fine", outcome="failed"}', values: 0+1x70}
      - {series: 'concilio_ceremony_completed_total{ceremony="fine", outcome="rejected"}', values: 0+9x70}
      - {series: 'concilio_ceremony_completed_total{ceremony="rare", outcome="completed"}', values: 0x70}
      - {series: 'concilio_ceremony_completed_total{ceremony="rare", outcome="failed"}', values: 0x30 1x40}
    alert_rule_test:
      - eval_time: 70m
        alertname: ConcilioRunsFailing
        exp_alerts:
          - exp_labels: {severity: critical, ceremony: bad}
            exp_annotations:
              summary: Only 87.5% of bad runs completed.
              description: Find the cause with concilio list --status failed. Once it is mended, concilio resume RUN repeats no call.

  - name: judge errors above one in twenty, summed over workers and kinds
    interval: 1m
    input_series:
      - {series: 'concilio_judge_errors_total{model="bad", instance="a", error_kind="timeout"}', values: 0+3x30}
      - {series: 'concilio_judge_errors_total{model="bad", instance="b", error_kind="unreadable"}', values: 0+3x30}
      - {series: 'concilio_judge_latency_seconds_count{model="bad", instance="a"}', values: 0+50x30}
      - {series: 'concilio_judge_latency_seconds_count{model="bad", instance="b"}', values: 0+50x30}
      - {series: 'concilio_judge_errors_total{model="fine", error_kind="timeout"}', values: 0+4x30}
      - {series: 'concilio_judge_latency_seconds_count{model="fine"}', values: 0+100x30}
      - {series: 'concilio_judge_errors_total{model="rare", error_kind="timeout"}', values: 0+1x30}
      - {series: 'concilio_judge_latency_seconds_count{model="rare"}', values: 0+1x30}
    alert_rule_test:
      - eval_time: 30m
        alertname: ConcilioJudgeErrors
        exp_alerts:
          - exp_labels: {severity: warning, model: bad}
            exp_annotations:
              summary: 6% of the calls to the judge bad failed.
              description: The error_kind of concilio_judge_errors_total says how.

  - name: a judge that mostly ties, or mostly follows the order
    interval: 1m
    input_series:
      - {series: 'concilio_judge_discrimination_total{specialty="bad", result="tie"}', values: 0+3x60}
      - {series: 'concilio_judge_discrimination_total{specialty="bad", result="agreed"}', values: 0+2x60}
      - {series: 'concilio_judge_discrimination_total{specialty="fine", result="tie"}', values: 0+2x60}
      - {series: 'concilio_judge_discrimination_total{specialty="fine", result="reranked"}', values: 0+3x60}
      - {series: 'concilio_judge_discrimination_total{specialty="rare", result="tie"}', values: 0x5 3x55}
      - {series: 'concilio_judge_order_agreement_total{model="bad", result="followed_order"}', values: 0+3x60}
      - {series: 'concilio_judge_order_agreement_total{model="bad", result="agreed"}', values: 0+2x60}
      - {series: 'concilio_judge_order_agreement_total{model="fine", result="followed_order"}', values: 0+2x60}
      - {series: 'concilio_judge_order_agreement_total{model="fine", result="agreed"}', values: 0+3x60}
      - {series: 'concilio_judge_order_agreement_total{model="rare", result="followed_order"}', values: 0x5 9x55}
    alert_rule_test:
      - eval_time: 60m
        alertname: ConcilioJudgeMostlyTies
        exp_alerts:
          - exp_labels: {severity: warning, specialty: bad}
            exp_annotations:
              summary: The judge tied 60% of bad deliberations.
              description: The tie rule picks these winners. Give the seats more distinct perspectives, or try another judge with concilio rejudge.
      - eval_time: 60m
        alertname: ConcilioJudgeFollowsOrder
        exp_alerts:
          - exp_labels: {severity: warning, model: bad}
            exp_annotations:
              summary: The judge bad followed the order shown in 60% of its pairs.
              description: Its verdicts depend on position more than on the text. Measure it with concilio calibrate.

  - name: rate limiting and publish errors that last, but not a burst
    interval: 1m
    input_series:
      - {series: 'concilio_provider_errors_total{provider="bad", error_kind="rate_limited"}', values: 0+1x20}
      - {series: 'concilio_provider_errors_total{provider="burst", error_kind="rate_limited"}', values: 0x16 500x4}
      - {series: 'concilio_provider_errors_total{provider="slow", error_kind="timeout"}', values: 0+1x20}
      - {series: 'concilio_nats_publish_errors_total{subject_kind="bad"}', values: 0+1x20}
      - {series: 'concilio_nats_publish_errors_total{subject_kind="burst"}', values: 0x16 500x4}
    alert_rule_test:
      - eval_time: 20m
        alertname: ConcilioRateLimited
        exp_alerts:
          - exp_labels: {severity: warning, provider: bad}
            exp_annotations:
              summary: bad has been limiting the rate of calls for 15 minutes.
              description: Raise the quota, or lower the endpoint's concurrency in concilio.toml.
      - eval_time: 20m
        alertname: ConcilioPublishErrors
        exp_alerts:
          - exp_labels: {severity: warning, subject_kind: bad}
            exp_annotations:
              summary: Publishing bad to NATS has been failing for 10 minutes.
              description: "Messages are late, not lost: they are sent from the journal once JetStream accepts them."

  - name: a pool above nine tenths, and none on SQLite
    interval: 1m
    input_series:
      - {series: 'concilio_postgres_pool_in_use{instance="bad"}', values: 19x15}
      - {series: 'concilio_postgres_pool_size{instance="bad"}', values: 20x15}
      - {series: 'concilio_postgres_pool_in_use{instance="fine"}', values: 17x15}
      - {series: 'concilio_postgres_pool_size{instance="fine"}', values: 20x15}
      - {series: 'concilio_postgres_pool_in_use{instance="sqlite"}', values: 0x15}
      - {series: 'concilio_postgres_pool_size{instance="sqlite"}', values: 0x15}
    alert_rule_test:
      - eval_time: 15m
        alertname: ConcilioPoolNearlyFull
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: bad uses 95% of its Postgres connections.
              description: Calls wait for commits. Look for a slow database before you enlarge the pool.

  - name: a queue that grows, counted once however many replicas report it
    interval: 1m
    input_series:
      - {series: 'concilio_runs_queued{namespace="growing", instance="a"}', values: 0+2x40}
      - {series: 'concilio_runs_queued{namespace="growing", instance="b"}', values: 0+2x40}
      - {series: 'concilio_runs_queued{namespace="draining"}', values: 500-5x40}
      - {series: 'concilio_runs_queued{namespace="steady"}', values: 50x40}
    alert_rule_test:
      - eval_time: 40m
        alertname: ConcilioQueueGrowing
        exp_alerts:
          - exp_labels: {severity: warning, namespace: growing}
            exp_annotations:
              summary: 80 runs are queued, and the queue has been growing for 15 minutes.
              description: Check that workers are up, and add some if the providers have room.
