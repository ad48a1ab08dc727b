"""Parting a reply from the reasoning that a server left in front of it."""

import re

_BLOCKS = {
    **{
        f"<{tag}>": f"</{tag}>"
        for tag in (
            "think",
            "thinking",
            "thought",
            "reasoning",
            "scratchpad",
            "reflection",
            "seed:think",
            "mm:think",
        )
    },
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|channel>thought": "<channel|>",
    "<|channel|>analysis<|message|>": "<|channel|>final<|message|>",
    "<|start|>assistant<|channel|>analysis<|message|>": "<|channel|>final<|message|>",
    "Thinking...": "...done thinking.",
    "Here is my thought process:": "Here is my response:",
}
"""How each family of models opens its reasoning, and how it closes it."""
_WRAPPERS = {
    "<response>": "</response>",
    "<answer>": "</answer>",
    "<|begin_of_solution|>": "<|end_of_solution|>",
    "<|START_RESPONSE|>": "<|END_RESPONSE|>",
    "": "<|return|>",
}
"""What some of them then put around the answer."""
_OPENS = re.compile("|".join(f"({re.escape(opener)})" for opener in _BLOCKS), re.IGNORECASE)
_CLOSES = [
    re.compile(f"(?<!`){it}|{it}(?!`)", re.IGNORECASE) for it in map(re.escape, _BLOCKS.values())
]
"""Between two backticks it is only mentioned."""
_BARE_CHANNELS = re.compile(r"analysis(?=\S)(.*?)assistantfinal", re.DOTALL)
"""gpt-oss, on a server that drops its special tokens."""


def split_reasoning(text: str) -> tuple[str, str | None]:
    """The answer and the reasoning. Only a block that opens the reply is reasoning."""
    text, thoughts = text.strip(), []
    if channels := _BARE_CHANNELS.match(text):
        return text[channels.end() :].strip(), channels[1].strip()
    while opener := _OPENS.match(text):
        closer = _closer(list(_CLOSES[(opener.lastindex or 1) - 1].finditer(text, opener.end())))
        thoughts.append(text[opener.end() : closer.start() if closer else None].strip())
        text = text[closer.end() :].lstrip() if closer else ""
    if not thoughts:
        return text, None
    for opener_text, closer_text in _WRAPPERS.items():
        if text.startswith(opener_text) and text.endswith(closer_text):
            text = text[len(opener_text) : -len(closer_text)].strip()
    return text, "\n\n".join(thoughts)


def _closer(found: list[re.Match[str]]) -> re.Match[str] | None:
    """Of several, one with a space on each side stands in a sentence, and closes nothing."""

    def is_a_word(it: re.Match[str]) -> bool:
        return bool(re.fullmatch(r" [ .,]", it.string[it.start() - 1] + it.string[it.end() :][:1]))

    return next((it for it in found if not is_a_word(it)), found[0] if found else None)


def missing_opener(text: str) -> str | None:
    """The tag that would open a block which this reply only closes.

    Some chat templates end the prompt with it. The text cannot tell that from a mere mention.
    """
    if "</" not in text or _OPENS.match(text.lstrip()):
        return None
    return next((opener for opener, closer in _BLOCKS.items() if closer in text), None)
