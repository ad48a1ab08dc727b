name: incident-investigation
description: Establish what happened in an incident, weigh rival causes, and agree what to change.

inputs:
  required: [incident]
  help:
    incident: What was seen and when, what was changed and what was tried. Add logs as sources.
  examples:
    incident: >-
      At 14:02 release 311 went out; it added a retry to the payment client. At 14:20 a marketing
      email reached 90,000 people. At 14:24 checkout errors rose to 35% and the database showed all
      200 connections in use, with its CPU at 20%. Restarting the web servers at 14:40 helped for
      three minutes. We rolled back at 15:05, and errors ended at 15:08 while traffic was still high.

outputs:
  cause: {step: cause}
  actions: {step: actions}

constraints:
  - Describe what systems and procedures allowed. Do not blame a person.
  - Keep what was observed apart from what is inferred.

steps:
  - id: facts
    config:
      prompt: >-
        Set out what is known, in order of time: each change, symptom and action, with its time.
        Then say who was affected and for how long, and what we would need to know but do not.
        Offer no cause yet.
      rounds: 0
      participants:
        - {name: chronicler, persona: "You care about exact order, and about gaps in the timeline."}
        - {name: support, persona: "You describe the incident as the people who suffered it saw it."}
        - {name: auditor, persona: "You admit only what was measured or logged."}
      judge:
        criteria:
          - Every statement is found in the report or the sources.
          - It leaves out no change, symptom or action.

  - id: cause
    config:
      prompt: >-
        Give the most likely cause, as a chain from trigger to symptom. Say which facts support it
        and which it fails to explain. Name the strongest rival explanation, and one test that would
        tell the two apart.
      participants:
        - {name: change-tracker, persona: "You start from what changed: code, settings, data or a dependency."}
        - {name: capacity, persona: "You start from load: queues, pools, limits and feedback loops."}
        - {name: contrarian, persona: "You suspect that the obvious cause is a coincidence, and try the next one."}
      judge:
        criteria:
          - The mechanism explains when the trouble began and also why it ended.
          - It faces the facts that do not fit.
          - The test could prove it wrong.

  - id: actions
    config:
      prompt: >-
        Propose at most five actions, most valuable first, that would prevent this, detect it sooner
        or shorten it. For each, give the role that owns it and how we will know that it works.
      participants:
        - {name: engineer, persona: "You remove the kind of fault, not only this instance of it."}
        - {name: on-call, persona: "You want the next alert to come sooner and to say what to do."}
        - {name: manager, persona: "You keep only the actions that will really be finished this month."}
      judge:
        criteria:
          - Each action breaks a link in the chain of cause, or shortens the response.
          - None amounts to asking people to be more careful.
