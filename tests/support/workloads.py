"""Ceremonies that many tests run."""

import re
from pathlib import Path

CEREMONIES = Path(__file__).parents[1] / "ceremonies"
DRONE = CEREMONIES / "drone.yaml"
BRIEF = {"mission_brief": (CEREMONIES / "drone-brief.txt").read_text()}
DRONE_ARGUMENTS = [DRONE, "--input", f"mission_brief=@{CEREMONIES / 'drone-brief.txt'}"]
FAULTS = "429=0.05,500=0.03,cut=0.02,empty=0.02,length=0.02,garbage=0.01,think=0.03,fence=0.03"
SUNDAY = CEREMONIES / "sunday.yaml"
SUNDAY_REPLIES = CEREMONIES / "replies.json"


def one_step(**config):
    return {"steps": [{"id": "decide", "config": {"prompt": "Choose a battery.", **config}}]}


def gated(guard=None, **config):
    """One step, then a person's approval. A rejection sends the run back."""
    [step] = one_step(**{"num_agents": 3, **config})["steps"]
    return {
        "name": "gated",
        "states": [{"id": "WORK", "initial": True}, {"id": "DONE", "terminal": True}],
        "steps": [step | {"state": "WORK"}],
        "transitions": [
            {"from": "WORK", "to": "DONE", "guards": ["signoff"]},
            {"from": "WORK", "to": "WORK", "when": "approvals.signoff == 'rejected'"},
        ],
        "guards": {"signoff": {"type": "human", **(guard or {})}},
    }


def quality(text):
    """The quality that the simulator planted in a reply."""
    return float(re.match(r"\[\[q=([\d.]+) ", text)[1])


def damaged(records, served):
    """The proposals and objections that are not whole parts of a reply that arrived unharmed."""
    whole = [c["reply"] for c in served if c["delivered"] and not c["capped"]]
    by_mark = {re.search(r"\[\[q=.*?\]\]|$", reply)[0]: reply for reply in whole}
    kept = [
        text
        for record in records
        for step in record.steps
        for proposal in step.proposals
        for text in [*proposal.versions, *(objection.text for objection in proposal.objections)]
    ]

    def intact(text):
        reply = by_mark.get(re.match(r"\[\[q=.*?\]\]|", text)[0], "")
        return text.startswith("[[q=") and (reply.endswith(text) or f'"{text}"' in reply)

    return [text for text in kept if not intact(text)]


RELAY = """
import json, os, sys, urllib.request
body = {"model": "sim", "messages": [{"role": "user", "content": sys.stdin.read()}]}
url = os.environ["VLLM_BASE_URL"] + "/chat/completions"
reply = json.load(urllib.request.urlopen(url, json.dumps(body).encode()))
print(reply["choices"][0]["message"]["content"])
"""
"""A script that stands in for an assistant's program, and asks the simulator."""
