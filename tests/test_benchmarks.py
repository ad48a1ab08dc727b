import pytest

from benchmarks.critical_path import critical_path


def served(*calls):
    """Each is its kind, position, the calls that it quotes, more words, its reply and seconds."""
    return [
        {
            "number": number,
            "kind": kind,
            "position": position,
            "prompt": words + "".join(f"[[q=0.50 n={n}]]" for n in quoted),
            "reply": reply,
            "started": 100 * number,  # Made one at a time, which must not count.
            "ended": 100 * number + seconds,
        }
        for number, (kind, position, quoted, words, reply, seconds) in enumerate(calls)
    ]


@pytest.mark.parametrize(
    ("pairing", "path"), [(1, 5 + 3 + 2 + 4 + 1 + 7), (9, 5 + 9 + 2 + 4 + 1 + 7)]
)
def test_the_critical_path_follows_what_each_call_needs(pairing, path):
    calls = served(
        ("text", 0, [], "", "", 5),
        ("text", 1, [], "", "", 1),
        ("json", None, [0], "", '{"objections": []}', 3),
        ("json", None, [], "course 1, course 2", '{"agree": "no"}', pairing),
        ("json", 0, [0, 2], "", "", 2),
        ("json", None, [0, 4], "", '{"as_good": "yes"}', 4),
        ("comparison", None, [4, 1], "", "", 1),
        ("text", 0, [], "You are the architect", "", 7),
    )

    assert critical_path(calls) == path
