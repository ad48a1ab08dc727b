"""Ranking texts for a query, with SQLite's full-text index and BM25."""

import re
import sqlite3
import weakref
from collections.abc import Iterable
from threading import Lock

from concilio.text.words import COMMON, UNSPACED

MOST_TERMS = 64
TITLE_WEIGHT = 2.0
_HUMP = re.compile(r"([a-z])([A-Z][a-z])")


def _spaced(text: str) -> str:
    """The index splits words at spaces and marks, so `HttpClient` and Chinese get some."""
    text = _HUMP.sub(r"\1 \2", text)
    return text if text.isascii() else re.sub(f"[{UNSPACED}]", r" \g<0> ", text)


def _terms(query: str) -> list[str]:
    words = re.findall(rf"[^\W_{UNSPACED}]+", _HUMP.sub(r"\1 \2", query).lower())
    pairs = map(" ".join, re.findall(f"(?=([{UNSPACED}])([{UNSPACED}]))", query))
    telling = [word for word in words if word not in COMMON]
    return list(dict.fromkeys([*telling, *pairs]))[:MOST_TERMS] or _spaced(query).split()[:4]


class Index:
    """It is held in memory, and keeps no copy of the texts."""

    def __init__(self, titled_texts: Iterable[tuple[str, str]]) -> None:
        self._db, self._lock = sqlite3.connect(":memory:", check_same_thread=False), Lock()
        weakref.finalize(self, self._db.close)
        self._db.execute(
            "CREATE VIRTUAL TABLE texts USING fts5"
            "(title, body, content='', tokenize='porter unicode61 remove_diacritics 2')"
        )
        rows = ((n, _spaced(title), _spaced(text)) for n, (title, text) in enumerate(titled_texts))
        with self._db:
            self._db.executemany("INSERT INTO texts (rowid, title, body) VALUES (?, ?, ?)", rows)

    def best(self, query: str, most: int = -1) -> list[int]:
        """The numbers of the texts that hold any of its words, best first."""
        if not (terms := [re.sub(r"\W", " ", term) for term in _terms(query)]):
            return []
        ranked = "SELECT rowid FROM texts(?) ORDER BY bm25(texts, ?, 1), rowid LIMIT ?"
        wanted = " OR ".join(f'"{term}"' for term in terms)
        with self._lock:
            return [number for (number,) in self._db.execute(ranked, (wanted, TITLE_WEIGHT, most))]
