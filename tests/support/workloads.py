"""Ceremonies that many tests run."""

from pathlib import Path

CEREMONIES = Path(__file__).parents[1] / "ceremonies"
DRONE = CEREMONIES / "drone.yaml"
BRIEF = {"mission_brief": (CEREMONIES / "drone-brief.txt").read_text()}
DRONE_ARGUMENTS = [DRONE, "--input", f"mission_brief=@{CEREMONIES / 'drone-brief.txt'}"]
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
