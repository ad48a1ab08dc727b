asyncapi: 3.0.0
info:
  title: Concilio
  version: "1"
  description: >-
    What Concilio publishes to NATS JetStream, and the triggers that it takes. Events arrive at
    least once, and in order within a run. A later release may add fields.
  license: {name: Apache-2.0}
defaultContentType: application/json

channels:
  started:
    address: concilio.ceremony.started
    messages:
      started:
        summary: A run was stored. It may still be queued.
        headers: &headers {$ref: "#/components/schemas/Headers"}
        payload:
          allOf:
            - &envelope {$ref: "#/components/schemas/Envelope"}

  deliberated:
    address: concilio.deliberation.completed
    messages:
      deliberated:
        summary: A deliberation ended, with or without a winner. Each retry of a step ends again.
        headers: *headers
        payload:
          allOf:
            - *envelope
            - type: object
              required: [step, visit, specialty, outcome, winner_proposal_id, winner_score,
                         num_candidates, duration_ms]
              properties:
                step: {type: string}
                visit: {type: integer, minimum: 1}
                specialty: {type: string, maxLength: 200}
                outcome: {$ref: "#/components/schemas/Outcome"}
                winner_proposal_id: {type: [string, "null"]}
                winner_score:
                  type: [number, "null"]
                  description: Null where nothing was judged.
                num_candidates:
                  type: integer
                  description: The seats that made a proposal, valid or not.
                duration_ms: {type: integer, minimum: 0}

  waiting:
    address: concilio.ceremony.waiting
    messages:
      waiting:
        summary: A run waits for a person, or for a higher budget or limit of calls.
        headers: *headers
        payload:
          allOf:
            - *envelope
            - &stop {$ref: "#/components/schemas/Stop"}
            - type: object
              required: [waiting_for]
              properties:
                status: {const: waiting}
                waiting_for:
                  type: array
                  description: Empty where the run waits for a higher limit.
                  items:
                    type: object
                    required: [kind, subject]
                    properties:
                      kind: {enum: [approval, tie, execution, seat]}
                      subject: {type: string, description: "The guard, the seat or the step."}

  completed:
    address: concilio.ceremony.completed
    messages:
      completed:
        summary: A run reached a terminal state. Its record holds the result.
        headers: *headers
        payload:
          allOf:
            - *envelope
            - *stop
            - type: object
              required: [outcome]
              properties:
                status: {const: completed}
                outcome:
                  description: That of the step which gave the result.
                  oneOf: [{$ref: "#/components/schemas/Outcome"}, {type: "null"}]

  failed:
    address: concilio.ceremony.failed
    messages:
      failed:
        summary: A run ended without completing. One that failed can be resumed, and ends again.
        headers: *headers
        payload:
          allOf:
            - *envelope
            - *stop
            - type: object
              properties:
                status: {enum: [failed, rejected, cancelled]}

  trigger:
    address: concilio.trigger.{origin}
    parameters:
      origin: {description: "One token or more, of the sender's choice."}
    messages:
      trigger:
        summary: The body of POST /v1/runs, and an id. Each id starts one run at most.
        headers:
          type: object
          properties:
            traceparent: {type: string, description: Becomes a link of the run's trace.}
        payload:
          type: object
          additionalProperties: false
          required: [event_id, ceremony]
          properties:
            event_id: {type: string, minLength: 1, maxLength: 200}
            correlation_id: {type: [string, "null"], maxLength: 200}
            causation_id: &ignored {type: [string, "null"], description: Allowed and not kept.}
            emitted_at: *ignored
            source: *ignored
            ceremony:
              type: [string, object]
              description: A name that the servers know, or a definition.
            inputs: {type: object}
            sources:
              type: object
              description: By id, each a text or an object with `filename` and `base64`.
              additionalProperties: {type: [string, object]}
            model: &models {type: [string, array, "null"], items: {type: string}}
            judge: *models
            fallback: *models
            max_calls: {type: [integer, "null"], minimum: 1}
            budget: {type: [number, "null"], minimum: 0, description: US dollars.}
            step_timeout: {type: [number, "null"], exclusiveMinimum: 0, description: Seconds.}
            fast: {type: boolean}
        examples:
          - payload:
              event_id: ticket-4412
              ceremony: {steps: [{id: decide, config: {prompt: "Which battery should we use?"}}]}

  dead:
    address: concilio.dead.trigger
    messages:
      dead:
        summary: A trigger that cannot start a run, byte for byte as it came.
        contentType: application/octet-stream
        headers:
          type: object
          required: [Concilio-Reason, Concilio-Subject]
          properties:
            Concilio-Reason: {type: string, maxLength: 1000}
            Concilio-Subject: {type: string, description: Where it was sent.}
            Concilio-Truncated:
              const: "true"
              description: The body was cut, to leave room for these headers.
        payload: {type: string, format: binary}

operations:
  announceStart: {action: send, channel: {$ref: "#/channels/started"}}
  announceDeliberation: {action: send, channel: {$ref: "#/channels/deliberated"}}
  announceWait: {action: send, channel: {$ref: "#/channels/waiting"}}
  announceCompletion: {action: send, channel: {$ref: "#/channels/completed"}}
  announceFailure: {action: send, channel: {$ref: "#/channels/failed"}}
  takeTrigger: {action: receive, channel: {$ref: "#/channels/trigger"}}
  refuseTrigger: {action: send, channel: {$ref: "#/channels/dead"}}

components:
  schemas:
    Headers:
      type: object
      required: [Nats-Msg-Id, traceparent]
      properties:
        Nats-Msg-Id: {type: string, description: The event_id.}
        traceparent: {type: string, description: The run's trace and its root span.}
    Envelope:
      type: object
      required: [event_id, emitted_at, source, run_id, correlation_id, causation_id, ceremony]
      properties:
        event_id:
          type: string
          pattern: "^[0-9a-f]{32}:[0-9]+$"
          description: The run's id and the event's number in its journal. A repeat has the same.
        emitted_at:
          type: string
          format: date-time
          description: When it happened, which may be long before it is published.
        source: {const: concilio}
        run_id: {type: string, pattern: "^[0-9a-f]{32}$"}
        correlation_id:
          type: string
          maxLength: 200
          description: The trigger's, else the trigger's event_id, else the run's id.
        causation_id:
          type: [string, "null"]
          maxLength: 200
          description: The event_id of the trigger that started the run.
        ceremony: {type: string, maxLength: 200}
    Stop:
      type: object
      required: [status, state, calls, cost, duration_ms]
      properties:
        status: {type: string}
        state: {type: string, description: The ceremony's state in which it stopped.}
        calls: {type: integer, minimum: 0}
        cost: {type: [number, "null"], description: "US dollars, or null where it is unknown."}
        duration_ms:
          type: integer
          minimum: 0
          description: Since the run was stored, with the time that it was queued or waited.
    Outcome:
      enum: [clear, lean, tied, uncontested, unjudged, no_valid_proposal, no_quorum, done, failed]
