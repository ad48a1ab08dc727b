"""Telling a model's refusal from an answer, where its server does not mark it as one."""

import re

from concilio.text.json_values import Unreadable

LONGEST = 600
"""Characters. A longer text that opens like a refusal goes on to say something of use."""
_APOLOGY = (
    r"(?:(?:i'm|i am) (?:\w+ )?(?:sorry|afraid)|sorry|i apologi[sz]e|unfortunately"
    r"|(?:my )?apologies|as an ai\b[^,]*)"
)
_CANNOT = (
    r"i(?: can't| can ?not| won't(?: be able to)?| will not(?: be able to)?"
    r"|(?:'m| am) (?:not able|unable) to)"
)
_THE_REQUEST = (
    r"(?:(?:that|this|your|the|such(?: an?)?)(?: kind of| type of)?"
    r" (?:request(?: to [^.!]*)?|task|question|prompt|information|content)|that|this|it)"
)
_HELP = (
    r"(?:help|assist|comply|continue|fulfill?|answer|do|provide(?: help| assistance)?|generate"
    r"|share|process|create|write|produce|complete|discuss|engage)"
)
_GOES_ON = re.compile(r"\b(?:but|however|though|instead)\b(?!,? (?:i|if|you)\b)")
"""What follows may be an answer to the rest of the task, unless it only offers other help."""
_REFUSAL = re.compile(
    # It must decline the task itself: "I can't approve this change" is a decision.
    rf"(?:{_APOLOGY}[,.! —–-]+(?:but )?)*(?:"
    rf"{_CANNOT} {_HELP}(?: you)?(?: with)?(?: {_THE_REQUEST})?(?:[.!]|\Z|,? (?:as|because|since) )"
    rf"|(?P<partly>{_CANNOT} (?:help|assist)(?: you)? (?:with|in) "
    rf"|{_CANNOT} provide (?:guidance|instructions|information|advice) (?:on|about|for|that) )"
    r"|i (?:must|have to) (?:respectfully )?decline (?:to (?:answer|help|assist)|\w+ request))"
    r"|lo siento, (?:pero )?no puedo ayudar"
    r"|(?:je suis )?désolée?, (?:mais )?je ne peux pas (?:vous |t')?aider"
    r"|(?:es )?tut mir leid, (?:aber )?(?:dabei kann ich|ich kann) (?:\w+ ){0,2}nicht \w*helfen"
    r"|desculpe, (?:mas )?não posso ajudar|(?:很)?抱歉.我(?:无法|不能)(?:协助|帮助)"
)


class Refusal(Unreadable):
    """The model declined the task. The message is what it said."""


def is_refusal(text: str) -> bool:
    if len(text) > LONGEST:
        return False
    text = " ".join(text.lower().replace("’", "'").split()).lstrip('"*')
    found = _REFUSAL.match(text)
    return bool(found and not (found["partly"] and _GOES_ON.search(text, found.end())))


def raise_if_refusal(text: str) -> None:
    if is_refusal(text):
        raise Refusal(text)
