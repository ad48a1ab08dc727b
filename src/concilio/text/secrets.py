"""Finding secrets in text: masking keys, and spotting what must not be sent or stored at all."""

import re
from base64 import b64encode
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
_HEADER = re.compile(r"BEGIN(?:[ +]|%20)(?:[A-Z0-9]+(?:[ +]|%20)){0,3}PRIVATE(?:[ +]|%20)KEY")
_BODY = re.compile(
    # Code that only names the header is no key. However a key is quoted, its body follows.
    r"(?:(?!END).){0,300}?(?:[A-Za-z0-9+/]{40}|(?<![A-Za-z])(?:\\?n)?(?:MII|b3Bl)|Proc-Type:)"
    r"|[^\n]{0,20}\s*[A-Za-z0-9+/=.]{0,39}\s*(?:-{4,5} ?END|\Z)",
    re.DOTALL,
)
_ENCODED_HEADERS = [b64encode(b"..."[:n] + b" PRIVATE KEY---")[4:-4].decode() for n in range(3)]
"""A PEM file in base64, as a Kubernetes secret holds one, at each of the three alignments."""
_OTHER_KEYS = {
    "PuTTY-User-Key-File-": r"Private-Lines: \d",
    '"kty"': r'"d" ?: ?"[\w-]{40}',
    "AGE-SECRET-KEY-1": r"AGE-SECRET-KEY-1[A-Z0-9]{50}",
}
_SECRET_FILE = re.compile(
    r"(?:(?:.*\.env(?:\.STAGE)*|env\.STAGE|\.env\..*|.*\.tfstate(?:\..*)?|.*\.tfvars(?:\.json)?"
    r"|(?:.*[._-])?(?:secrets?|credentials)(?:[._-](?:STAGE|\d.*))?\.(?:ya?ml|json|toml|ini|properties)"
    r"|(?:.*[._-])?(?:credentials|accesskeys)\.csv|credentials|(?:.*\.)?kubeconfig"
    r"|\.(?:netrc|pgpass|npmrc|pypirc|git-credentials))(?:\.(?:bak|old|orig|backup)|~)?)".replace(
        "STAGE", "(?:local|dev|development|stage|staging|prod|production|test|uat|qa|live)"
    )
)
_EXAMPLE = re.compile(r"(?<![a-z])(?:example|sample|template)(?![a-z])")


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
        ("PRIVATE" in text and any(_BODY.match(text, it.end()) for it in _HEADER.finditer(text)))
        or any(header in text for header in _ENCODED_HEADERS)
        or any(sign in text and re.search(key, text) for sign, key in _OTHER_KEYS.items())
    ):
        return "a private key"
    if all(f'"{name}":' in text for name in ("terraform_version", "lineage", "serial")):
        return "Terraform's state, with its secrets in the clear"
    return None


def is_secret_file(name: str) -> bool:
    """Whether files of this name are where secrets are kept, as `prod.env` is."""
    name = PurePath(name).name.lower()
    return bool(_SECRET_FILE.fullmatch(name)) and not _EXAMPLE.search(name)
