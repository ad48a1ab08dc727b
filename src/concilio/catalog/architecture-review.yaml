name: architecture-review
description: Review a design for security, then for cost, and have the programme lead rule on it.

inputs:
  required: [design]
  optional: [limits]
  help:
    design: What is to be built, its parts, the data it holds and who uses it.
    limits: The budget, the deadline and any rule that cannot move.
  examples:
    design: >-
      Customers upload invoices through a public web form. Files go to one storage bucket that
      every service can read. A worker sends each file to an outside OCR service and writes the
      fields to Postgres. Support staff search them with a shared admin login. We expect 40,000
      invoices a month.
    limits: Running costs must stay under $3,000 a month. Launch is in ten weeks, with three engineers.

outputs:
  ruling: {step: ruling}

constraints:
  - Name the part of the design that each point is about.
  - Where the design does not say, state your assumption and do not present it as a fact.

steps:
  - id: security
    config:
      prompt: >-
        Review this design for security. Give the three most serious ways in which it could be
        abused or could leak data, worst first. For each, say who could do it, what they would get,
        and the smallest change that stops it.
      participants:
        - {name: attacker, persona: "You look for the cheapest way in, from outside or with one stolen account."}
        - {name: privacy, persona: "You follow each piece of personal data: who sees it, where it goes, when it is deleted."}
        - {name: responder, persona: "You will handle the breach. You ask whether it could be noticed, contained and traced."}
      judge:
        criteria:
          - The threats arise from this design and would not fit just any system.
          - The worst threat comes first.
          - Each fix is a specific change that would stop its threat.

  - id: cost
    config:
      prompt: >-
        Estimate what this design costs to build and to run each month, with the security fixes
        included. Show the two or three items that make up most of it and how you reckoned them,
        what happens at ten times the load, and the one change that would save most.
      participants:
        - {name: finance, persona: "You want unit prices times volumes, and you distrust round numbers."}
        - {name: operator, persona: "You count people's time: on-call, upgrades, support and toil."}
        - {name: simplifier, persona: "You look for the part that could be bought, shared or left out."}
      judge:
        criteria:
          - The figures can be traced to stated volumes and prices, and the arithmetic is right.
          - It includes the security fixes and people's time.
          - The saving does not undo a security fix.

  - id: ruling
    config:
      prompt: >-
        You lead the programme. Rule on this design: approve, approve with conditions, or send it
        back. Start with the ruling. Then list what must be done before launch and which role owns
        each item, the risks that you accept and why, and what would make you reopen the decision.
      options: [Approve, Approve with conditions, Send it back]
      participants:
        - {name: delivery, persona: "You protect the date, and cut scope before you cut safety."}
        - {name: risk-owner, persona: "You will sign for whatever risk remains, and explain it if it comes true."}
        - {name: sponsor, persona: "You ask whether the result is still worth its cost with these conditions."}
      judge:
        criteria:
          - It opens with one unambiguous ruling.
          - Every security finding is either a condition or an accepted risk.
          - The conditions fit within the limits, and each can be checked.
