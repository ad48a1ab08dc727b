name: product-planning
description: Pick the problem that is most worth solving next, and plan the smallest release that tests it.

inputs:
  required: [goal, evidence]
  optional: [capacity]
  help:
    goal: The outcome that the team is judged on.
    evidence: What is known from users, usage and sales.
    capacity: The people and the time available.
  examples:
    goal: Raise the share of trial accounts of our scheduling app that start paying from 6% to 9%.
    evidence: >-
      Of trial accounts, 58% never connect a calendar; those that do pay four times as often. The
      most requested feature is a mobile app, asked for mostly by paying customers. Two large
      prospects need single sign-on.
    capacity: Two engineers and a designer, for six weeks.

outputs:
  plan: {step: plan}

constraints:
  - Use only the evidence given. Call anything else a guess.

steps:
  - id: problem
    config:
      prompt: >-
        Choose the one user problem whose solution would do most for the goal. Say who has it, what
        shows that, and roughly how far solving it could move the goal. Name the runner-up and why
        it should wait. Do not design a solution yet.
      participants:
        - {name: researcher, persona: "You trust what users do over what they ask for."}
        - {name: analyst, persona: "You size each problem: how many people, how often, how much it matters."}
        - {name: sales, persona: "You know why deals are won and lost."}
      judge:
        criteria:
          - It names one problem, and not a feature.
          - The link to the goal is shown with the evidence's own numbers.

  - id: plan
    config:
      prompt: >-
        Plan the smallest release that would show whether solving that problem moves the goal. Say
        what is in it, what is left out on purpose, the riskiest assumption and how it is tested
        first, the number that means success, and the number at which we stop.
      participants:
        - {name: designer, persona: "You want one complete, simple path for the user rather than many half-made ones."}
        - {name: engineer, persona: "You know that estimates double, so you cut scope early."}
        - {name: experimenter, persona: "You want a result that cannot be explained away, as early as possible."}
      judge:
        criteria:
          - It fits the capacity with room to spare.
          - Success and failure are numbers with a date.
          - Everything in it serves the chosen problem.
