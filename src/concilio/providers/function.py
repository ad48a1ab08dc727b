"""A plain Python function in a model's place: as a seat, a worker or a judge."""

import json
from collections.abc import Callable
from typing import Any

from pydantic_core import to_jsonable_python

from concilio.ports import OnProgress, Reply
from concilio.prompts.prompt import Prompt
from concilio.threads import called


def as_text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(to_jsonable_python(value), ensure_ascii=False)


class Function:
    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function

    async def ask(self, prompt: Prompt, heard: OnProgress | None = None) -> Reply:
        said = await called(
            self._function, prompt.text if prompt.subject is None else prompt.subject
        )
        if prompt.verdict and str(said) in prompt.labels:
            said = {prompt.verdict: said}
        return Reply(as_text(said))
