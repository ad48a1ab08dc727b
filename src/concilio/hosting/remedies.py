"""The core's remedies name command-line flags. A caller of a server has fields instead."""

import re

from concilio.errors import ConcilioError

_FIELDS = {
    r"--input (.+?)=TEXT or --input \1=@FILE *": r"Give `\1` under `inputs`. ",
    r"(?i:add) --source [^ ]*PATH": "add it under `sources`",
    r"--source ID=PATH": "`sources`",
    r"--for\b": "`subject`",
    r"--(choose|model|judge|budget)\b": r"`\1`",
    r"--max-calls\b": "`max_calls`",
    r" in /\S+\.toml\b": " in the server's concilio.toml",
    r"`concilio list` shows them\.": "",
}


def remedy(error: ConcilioError) -> str:
    fix = error.fix
    for flag, field in _FIELDS.items():
        fix = re.sub(flag, field, fix)
    return (fix[:1].upper() + fix[1:]).strip()
