"""Writing events as stored bytes, each with the hash of the one before it."""

from collections.abc import Sequence

from concilio.journal.events import Event
from concilio.journal.formats import FORMAT
from concilio.journal.signatures import Signer, commit_message
from concilio.journal.texts import Texts, digest


class Chain:
    """The end of a run's stored events, and the events that wait to follow them."""

    def __init__(self, texts: Texts, bodies: Sequence[bytes] = ()) -> None:
        self.texts = texts
        self.count = len(bodies)
        self.head = digest(bodies[-1]) if bodies else ""
        self.unwritten: list[bytes] = []

    def add(self, event: Event) -> None:
        self.count += 1
        fields = event.__pydantic_serializer__.to_json(event, context=self.texts, exclude_none=True)
        body = b'{"format":%d,"number":%d,"previous":"%s","event":%s}' % (
            FORMAT,
            self.count,
            self.head.encode(),
            fields,
        )
        self.head = digest(body)
        self.unwritten.append(body)

    def take_commit(self, signer: Signer) -> list[bytes]:
        """The unwritten events, with a signature on the last. Store all of them or none."""
        bodies, self.unwritten = self.unwritten, []
        if bodies:
            signed = signer.public_key.encode(), signer.sign(commit_message(bodies[-1])).encode()
            bodies[-1] = bodies[-1][:-1] + b',"signer":"%s","signature":"%s"}' % signed
            self.head = digest(bodies[-1])
        return bodies
