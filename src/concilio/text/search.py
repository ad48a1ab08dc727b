"""Ranking texts for a query, with SQLite's full-text index and BM25."""

import re
import sqlite3
import weakref
from collections.abc import Iterable
from threading import Lock

MOST_TERMS = 64
TITLE_WEIGHT = 2.0
_COMMON = (
    "a about an and any are as at be by can could did do does for from has have how i if in is it "
    "its of on or our say says should so than that the their them then there these this to us was "
    "we were what when where which who why will with would you your"
)
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_HUMP = re.compile(r"([a-z])([A-Z][a-z])")


def _spaced(text: str) -> str:
    """The index splits words at spaces and marks, so `HttpClient` and Chinese get some."""
    text = _HUMP.sub(r"\1 \2", text)
    return text if text.isascii() else re.sub(f"[{_UNSPACED}]", r" \g<0> ", text)


def _terms(query: str) -> list[str]:
    words = re.findall(rf"[^\W_{_UNSPACED}]+", _HUMP.sub(r"\1 \2", query).lower())
    pairs = map(" ".join, re.findall(f"(?=([{_UNSPACED}])([{_UNSPACED}]))", query))
    telling = [word for word in words if word not in _COMMON.split()]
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
