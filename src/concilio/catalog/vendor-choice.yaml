name: vendor-choice
description: Fix the criteria before scoring anyone, then choose a vendor, with the result as JSON.

inputs:
  required: [need, vendors]
  help:
    need: What must be bought, for whom, and the limits that cannot move.
    vendors: What is known about each candidate. Add their offers as sources.
  examples:
    need: >-
      Error tracking for 25 engineers, at 8 million events a month. Data must stay in the EU, and
      the budget is $12,000 a year.
    vendors: >-
      Alder costs $9,600 a year for 10 million events, has an EU region and exports all data. Birch
      costs $6,000 a year with no limit on events, and is hosted only in the US. Cedar is free to
      host ourselves, and takes about two days of an engineer's time each month.

outputs:
  choice: {step: choice}

constraints:
  - A vendor that breaks a hard limit is out, whatever else it offers.
  - Treat what is not stated about a vendor as unknown, and not as a yes.

steps:
  - id: criteria
    config:
      prompt: >-
        From the need alone, list the hard limits that rule a vendor out, and then up to five
        criteria in order of weight, each with how to measure it. Name no vendor.
      inputs: [need]  # So that no criterion is cut to fit a vendor.
      sources: []
      rounds: 0
      participants:
        - {name: user, persona: "You will work with this product every day."}
        - {name: buyer, persona: "You count the cost over three years, and the cost of leaving."}
        - {name: compliance, persona: "You answer for where the data goes and what the contract promises."}
      judge:
        criteria:
          - Every hard limit in the need is listed as one.
          - The criteria are measurable, and not tailored to favour a candidate.

  - id: choice
    config:
      prompt: >-
        Apply those criteria and choose. Give the vendor as `vendor` ("none" if all are out), the
        deciding facts as `reasons`, the second best as `runner_up`, and what must be confirmed in
        writing before signing as `confirm_first`.
      participants:
        - {name: engineer, persona: "You weigh fit, and the work of adopting and running it."}
        - {name: buyer, persona: "You weigh the full cost, at today's volume and at three times that."}
        - {name: sceptic, persona: "You ask what happens when the vendor fails, is sold or doubles its price."}
      position: vendor
      output_contract:
        json_schema:
          type: object
          properties:
            vendor: {type: string}
            reasons: {type: array, items: {type: string}, minItems: 1}
            runner_up: {type: string}
            confirm_first: {type: array, items: {type: string}}
          required: [vendor, reasons, runner_up, confirm_first]
          additionalProperties: false
      judge:
        criteria:
          - The chosen vendor meets every hard limit.
          - The reasons follow the agreed criteria and use only the facts given.
