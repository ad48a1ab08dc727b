"""What someone can do who may write to the store, but has no trusted key."""

import json
import os
import sqlite3
import zlib
from contextlib import closing
from dataclasses import dataclass

import psycopg

from concilio.journal.signatures import commit_message, seal_message
from concilio.journal.texts import digest, text_hash


@dataclass
class Forger:
    place: str
    run: str

    def sql(self, statement, *values):
        """`RUN` stands for the run's number."""
        statement = statement.replace("RUN", f"(SELECT number FROM runs WHERE id = '{self.run}')")
        if self.place.startswith("postgresql"):
            with psycopg.connect(self.place.partition("?")[0], autocommit=True) as db:
                cursor = db.execute(statement.replace("?", "%s"), values)
                return cursor.fetchall() if cursor.description else None
        with closing(sqlite3.connect(self.place, isolation_level=None)) as db:
            return db.execute(statement, values).fetchall()

    def entries(self):
        rows = self.sql("SELECT body FROM events WHERE run = RUN ORDER BY number")
        return [json.loads(body) for (body,) in rows]

    def edit(self, old, new, *, rehash=True):
        """Change every text that holds `old`. Gives the events, pointing to the new hashes."""
        events = json.dumps(self.entries())
        for key, salt, packed in self.sql("SELECT hash, salt, deflated FROM texts WHERE run = RUN"):
            if old in (text := zlib.decompress(packed).decode()):
                text = text.replace(old, new)
                fresh = text_hash(salt, text) if rehash else key
                change = "UPDATE texts SET hash = ?, deflated = ? WHERE run = RUN AND hash = ?"
                self.sql(change, fresh, zlib.compress(text.encode()), key)
                events = events.replace(key, fresh)
        return json.loads(events)

    def write(self, entries, *, format=None, key=None, keep_signatures=False, status="running"):
        """Store these as the run's events, with a chain that holds. With `key`, sign them anew."""
        self.sql("DELETE FROM events WHERE run = RUN")
        head = ""
        for number, entry in enumerate(entries, 1):
            event = entry["event"]
            if key and event["type"] == "sealed":
                signature = key.sign(seal_message(self.run, number - 1, head, repr(event["at"])))
                event |= {"count": number - 1, "head": head, "signer": key.public_key}
                event["signature"] = signature
            new = {"format": format or entry["format"], "number": number, "previous": head}
            new["event"] = event
            if keep_signatures:
                new = entry | new
            elif key and new["format"] > 1 and number == len(entries):
                new |= {
                    "signer": key.public_key,
                    "signature": key.sign(commit_message(_bytes(new))),
                }
            self.sql("INSERT INTO events VALUES (RUN, ?, ?)", number, body := _bytes(new))
            head = digest(body)
        self._drop_unused_texts()
        row = "UPDATE runs SET status = ?, driver = NULL, published = 0, summarised = ?"
        self.sql(f"{row} WHERE number = RUN", status, len(entries))

    def text(self, text):
        """Store another text, and give its hash."""
        key = text_hash(salt := os.urandom(16), text)
        add = "INSERT INTO texts (run, hash, salt, deflated) VALUES (RUN, ?, ?, ?)"
        self.sql(add, key, salt, zlib.compress(text.encode()))
        return key

    def append(self, keep, events, key):
        """Keep the first events as they are signed, and go on with these under another key."""
        self.sql("DELETE FROM events WHERE run = RUN AND number > ?", keep)
        head = digest(
            self.sql("SELECT body FROM events WHERE run = RUN AND number = ?", keep)[0][0]
        )
        for number, event in enumerate(events, keep + 1):
            new = {"format": 2, "number": number, "previous": head, "event": {"at": 1e9} | event}
            new |= {"signer": key.public_key, "signature": key.sign(commit_message(_bytes(new)))}
            self.sql("INSERT INTO events VALUES (RUN, ?, ?)", number, body := _bytes(new))
            head = digest(body)
        self._drop_unused_texts()
        row = "UPDATE runs SET status = 'running', driver = NULL, summarised = ?"
        self.sql(f"{row} WHERE number = RUN", keep + len(events))

    def _drop_unused_texts(self):
        events = json.dumps(self.entries())
        for (unused,) in self.sql("SELECT hash FROM texts WHERE run = RUN"):
            if unused not in events:
                self.sql("DELETE FROM texts WHERE run = RUN AND hash = ?", unused)

    def first(self, kind):
        """The number of the first event of this kind, and the event."""
        events = enumerate((entry["event"] for entry in self.entries()), 1)
        return next((number, event) for number, event in events if event["type"] == kind)


def _bytes(entry):
    return json.dumps(entry, separators=(",", ":")).encode()


def before(entries, kind):
    """The entries up to the last event of this kind, without seals that would give them away."""
    last = max(n for n, entry in enumerate(entries) if entry["event"]["type"] == kind)
    return [e for e in entries[:last] if e["event"]["type"] not in ("sealed", "run_stopped")]
