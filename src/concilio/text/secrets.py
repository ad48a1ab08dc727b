"""Finding secrets in text: masking keys, and spotting what must not be sent or stored at all."""

import re
from base64 import b64decode
from collections.abc import Iterable
from pathlib import PurePath

from concilio.errors import UsageError

MASK = "[key]"
SHORTEST_SECRET = 8
"""A key as short as "none" or "ollama" is a placeholder."""
LONGEST_PLACEHOLDER = 15

_TOKENS = {
    "sk-": r"sk-(?:ant-[a-z]+\d\d|proj|svcacct|admin|or-v1)-[\w-]{32,}|sk-[A-Za-z0-9]{48}\b",
    "gh": r"gh[pousr]_[A-Za-z0-9]{36,}",
    "github_pat_": r"github_pat_\w{50,}",
    "glpat-": r"glpat-[\w-]{20,}",
    "xox": r"xox[abprs]-\d[\w-]{20,}",
    "AKIA": r"AKIA(?!\w*EXAMPLE)[A-Z2-7]{16}\b",
    "AIza": r"AIza[\w-]{35}",
    "hf_": r"hf_[A-Za-z]{34}\b",
    "k_live_": r"[sr]k_live_[A-Za-z0-9]{24,}",
    "concilio_": r"concilio_(?=[a-z_-]*[A-Z])[\w-]{43}(?![\w-])",
}
"""Credentials whose makers give them a fixed form, each under a text that is quick to look for."""
_HEADER = r"-{4,5} ?BEGIN (?:[A-Z0-9]+ ){0,3}PRIVATE KEY(?: BLOCK)? ?-{4,5}"
_GAP = r"""(?:[\s"'`,+#>*/]|\\{1,4}[rn]?){0,200}+"""
_PRIVATE_KEY = re.compile(
    # Code that only names the header is no key: a body follows it, or it stands on its own line.
    rf"^[ \t]{{0,200}}{_HEADER}[ \t]*$"
    rf"|{_HEADER}{_GAP}(?:M[CFHI]|b3Bl|Proc-Type:|Version:|[A-Za-z0-9+/]{{20}}"
    rf"|[\w+/=.]{{1,19}}{_GAP}-{{4,5}} ?END)",
    re.MULTILINE,
)
_ENCODED_HEADER = re.compile(r"LS0tLS1CRUdJTi[A-Za-z0-9+/]{30}")
"""The start of a PEM file in base64, as a Kubernetes secret or a kubeconfig holds one."""
_OTHER_KEYS = {
    "PuTTY-User-Key-File-": r"Private-Lines: \d",
    "AGE-SECRET-KEY-1": r"AGE-SECRET-KEY-1[A-Z0-9]{50}",
}
_SECRET_FILE = re.compile(
    r".*\.env(?:\.(?:local|dev|development|staging|prod|production|test))*"
    r"|\.env\..*(?<!example)(?<!sample)(?<!template)"
    r"|.*\.tfstate(?:\..*)?|.*\.tfvars(?:\.json)?"
    r"|(?:.*[._-])?(?:secrets|credentials)\.(?:ya?ml|json|toml|ini|properties)|credentials"
    r"|(?:.*\.)?kubeconfig|\.(?:netrc|pgpass|npmrc|pypirc|git-credentials)"
)


def masked(text: str, keys: Iterable[str]) -> str:
    """Someone's own words without these keys. One that could be a word goes only where it is
    given as a key, as in `API_KEY=anything`."""
    for key in keys:
        if len(key) < SHORTEST_SECRET or key not in text:
            continue
        wordlike = len(key) <= LONGEST_PLACEHOLDER and not (
            re.search(r"\d", key) and re.search(r"\D", key)
        )
        if wordlike:
            as_a_key = rf"""(?i:(_key["']? ?[=:] ?["']?|bearer )){re.escape(key)}(?!\w)"""
            text = re.sub(as_a_key, rf"\1{MASK}", text)
        else:
            text = text.replace(key, MASK)
    return text


def masked_in_error(text: str, keys: Iterable[str]) -> str:
    """An error or a log line without these keys, even where one may be an ordinary word."""
    for key in keys:
        if len(key) >= SHORTEST_SECRET:
            text = text.replace(key, MASK)
    return text


def without_credentials(text: str, keys: Iterable[str]) -> str:
    """As `masked`, and also without other services' tokens that their form gives away."""
    text = masked(text, keys)
    for sign, pattern in _TOKENS.items():
        if sign in text:
            text = re.sub(pattern, _masked_if_whole, text)
    return text


def _masked_if_whole(found: re.Match[str]) -> str:
    before = found.string[max(found.start() - 2, 0) : found.start()]
    inside_a_word = before[-1:].isalnum() and not before.startswith("\\")
    return found[0] if inside_a_word else MASK


def refuse_secrets(text: str, place: str) -> None:
    """Raises `UsageError` if the text holds what masking cannot make safe."""
    if secret := _secret_in(text):
        fix = "It would reach the models and the record. Give a copy without it."
        raise UsageError(f"{place} holds {secret}", fix)


def _secret_in(text: str) -> str | None:
    if (
        ("PRIVATE KEY" in text and _PRIVATE_KEY.search(text))
        or any(b"PRIVATE" in b64decode(found[0]) for found in _ENCODED_HEADER.finditer(text))
        or any(sign in text and re.search(key, text) for sign, key in _OTHER_KEYS.items())
    ):
        return "a private key"
    if all(f'"{name}":' in text for name in ("terraform_version", "lineage", "serial")):
        return "Terraform's state, with its secrets in the clear"
    return None


def is_secret_file(name: str) -> bool:
    """Whether files of this name are where secrets are kept, as `prod.env` is."""
    return bool(_SECRET_FILE.fullmatch(PurePath(name).name.lower()))
