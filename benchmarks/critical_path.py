"""The least time in which a run's calls could have been made, from what the simulator saw.

It goes by what each call needs, and not by what the engine waited for:

- every reply whose mark is in its prompt, and every verdict and check of the steps before;
- to pair two positions, the first draft that stated each;
- to write a position's case, every draft and pairing, which settle who holds it;
- to judge a case, its check, which may bring the earlier text back.
"""

import re
from collections import defaultdict

TASKS = [
    "You own the mission",
    "You are the architect",
    "You review safety",
    "You lead the programme",
]
"""How each step of the drone ceremony begins."""


def phase_of(call):
    """`other` is a call that needs only what its prompt quotes."""
    if call["kind"] == "comparison":
        return "compare"
    if call["position"] is not None:
        return "draft" if call["kind"] == "text" else "case"
    if call["reply"].startswith('{"agree"'):
        return "pair"
    return "check" if '"as_good"' in call["reply"] else "other"


def critical_path(calls):
    """Seconds along the longest chain of calls, each lasting what it did on the server."""
    finished, checked = {}, {}
    decided, grouped, stated = defaultdict(float), defaultdict(float), {}
    for call in calls:
        prompt, phase = call["prompt"], phase_of(call)
        step = next((n for n, task in enumerate(TASKS) if task in prompt), 0)
        quoted = [int(n) for n in re.findall(r"\[\[q=[\d.]+ n=(\d+)\]\]", prompt)]
        needs = [finished[n] for n in quoted] + [decided[earlier] for earlier in range(step)]
        if phase == "pair":
            needs += [stated[step, int(n) - 1] for n in re.findall(r"course (\d+)", prompt)]
        elif phase == "case":
            needs.append(grouped[step])
        elif phase == "compare":
            needs += [checked[n] for n in quoted if n in checked]
        end = finished[call["number"]] = max(needs, default=0) + call["ended"] - call["started"]
        if phase == "draft":
            stated[step, call["position"]] = min(end, stated.get((step, call["position"]), end))
        if phase == "check":
            checked[max(quoted)] = end  # The newest text in its prompt is the case.
        if phase in ("draft", "pair"):
            grouped[step] = max(end, grouped[step])
        if phase in ("check", "compare"):
            decided[step] = max(end, decided[step])
    return max(finished.values())
