name: technical-debate
description: Build the best case for a technical proposal and the best case against it, then decide.

inputs:
  required: [motion]
  optional: [context]
  help:
    motion: The proposal, as a statement that can be accepted or refused.
    context: The system, the team and what prompted this.
  examples:
    motion: We should split our monolith into services this year.
    context: >-
      Fourteen engineers in two teams share one Django application. Tests take 40 minutes and we
      release twice a week. One team's faults have blocked the other's release five times this
      quarter. Nobody here has run Kubernetes.

outputs:
  decision: {step: decision}

constraints:
  - Argue from this team's situation, and not from what other companies do.

# The two cases do not see each other, so they are written side by side.
steps:
  - id: case_for
    config:
      see_prior: false
      prompt: >-
        Make the strongest honest case for the motion: the three best reasons, what refusing it
        would cost, and the weakest point of your own case.
      participants:
        - {name: architect, persona: "You argue from how the system must change over the next three years."}
        - {name: developer, persona: "You argue from what slows the work down every day."}
      judge:
        criteria: [An informed opponent would find these reasons the hardest to answer.]

  - id: case_against
    config:
      see_prior: false
      prompt: >-
        Make the strongest honest case against the motion: the three best reasons, a cheaper way to
        get its main benefit, and the weakest point of your own case.
      participants:
        - {name: operator, persona: "You argue from what will break, and who will be woken when it does."}
        - {name: economist, persona: "You argue from what else the same effort could achieve."}
      judge:
        criteria: [An informed supporter would find these reasons the hardest to answer.]

  - id: decision
    config:
      prompt: >-
        Decide: accept the motion, refuse it, or amend it. Start with the decision. Then give the
        argument that settled it, answer the best point of the losing side, and name the first step
        and the fact that would change your mind.
      options: [Accept, Refuse, Amend]
      participants:
        - {name: arbiter, persona: "You find the one question on which the two sides really differ."}
        - {name: pragmatist, persona: "You prefer the choice that is cheapest to undo if it is wrong."}
        - {name: steward, persona: "You think of the people who will inherit this in five years."}
      judge:
        criteria:
          - It takes a position, and does not merely split the difference.
          - It answers the losing side's best point fairly.
