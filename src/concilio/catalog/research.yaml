name: research
description: Answer a question from your own sources, with each finding checked and cited.

inputs:
  required: [question]
  help:
    question: What you want to know. Give the documents as sources.
  examples:
    question: Should the support team keep its weekend shift?
  example_sources:
    tickets: >-
      Last quarter 11% of tickets arrived at weekends. Of those, 9 in 10 were password resets or
      billing questions, and 14 in all reported an outage.
    costs: The weekend shift costs $5,200 a month. A paid on-call rota would cost $1,400 a month.
    contracts: >-
      Enterprise contracts promise a reply to an outage report within one hour, on every day of the
      year. Other plans promise a reply within one working day.

outputs:
  answer: {step: answer}

constraints:
  - State nothing that the sources do not support.

steps:
  # Each worker reads only the sources of its own brief, and its citations are checked.
  - id: findings
    kind: delegate
    config:
      max_briefs: 6
      prompt: >-
        Find what the sources say that bears on the question: the facts for, the facts against, and
        the figures.

  - id: answer
    config:
      prompt: >-
        Answer the question. Give the answer first, then the findings that carry it, then what
        points the other way, and last what the sources leave unknown.
      participants:
        - {name: synthesist, persona: "You look for the answer that accounts for all of the findings at once."}
        - {name: fact-checker, persona: "You claim no more than the source says, in its own numbers."}
        - {name: decision-maker, persona: "You must act on this tomorrow, and want to know how sure it is."}
      judge:
        criteria:
          - It answers the question that was asked.
          - Each fact is in the source that it cites.
          - It is as confident as the evidence allows, and no more.
