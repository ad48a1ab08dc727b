"""The one check for secrets, which every text passes on its way into a run."""

from collections.abc import Sequence

from concilio.text.secrets import refuse_secrets, without_credentials
from concilio.text.strings import fix_surrogates


class Screen:
    """Refuses a private key, masks tokens, and remembers where it masked."""

    def __init__(self, keys: Sequence[str]) -> None:
        self._keys = keys
        self.masked: list[str] = []

    def __call__(self, text: str, place: str) -> str:
        """`place` names the text for its owner, as in "the source `notes`"."""
        refuse_secrets(text := fix_surrogates(text), place)
        if (safe := without_credentials(text, self._keys)) != text:
            self.masked.append(place)
        return safe
