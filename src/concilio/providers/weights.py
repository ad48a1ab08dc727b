"""Finds a `local:` model's GGUF file: on disk, on Hugging Face, or by converting it once."""

import json
import os
import re
from collections.abc import Callable, Sequence
from hashlib import sha256
from pathlib import Path

import httpx2
import huggingface_hub as hub
from filelock import FileLock
from huggingface_hub import errors

from concilio.errors import UsageError, suggest
from concilio.providers.convert import check_convertible, convert

QUANTISATIONS = ("q4_k_m", "q8_0", "q5_k_m", "q4_0")
"""In order of preference, where a repository offers several."""
CONVERTER = 1
"""Raised whenever `convert` writes something else, so that older files are not reused."""
SOURCE_FILES = ["*.json", "model*.safetensors", "chat_template.jinja"]

_LATER_SHARD = re.compile(r"-(?!00001)\d{5}-of-\d{5}\.gguf$")
Notify = Callable[[str], None]


def gguf_of(name: str, cache: Path, notify: Notify) -> Path:
    """`name` is a file, a folder, `OWNER/REPO`, or `OWNER/REPO:PART` of a file's name."""
    path = Path(name).expanduser()
    if path.is_file():
        return path
    if not path.is_dir():
        if not re.fullmatch(r"\w[\w.-]*/[\w.-]+(:[\w.-]+)?", name) or _is_a_file_name(name):
            fix = "Name a GGUF file, a model's folder, or a Hugging Face repository as OWNER/REPO."
            raise UsageError("there is no such file", fix)
        return _from_the_hub(*name.partition(":")[::2], cache, notify)
    if files := [file.name for file in path.glob("*.gguf")]:
        return path / _best(files, "")
    return _converted(path, path.name, cache, notify)


def _is_a_file_name(name: str) -> bool:
    return name.endswith(".gguf") and ":" not in name


def _best(files: Sequence[str], wanted: str) -> str:
    whole = sorted(f for f in files if not _LATER_SHARD.search(f) and "mmproj" not in f)
    for part in [wanted.lower()] if wanted else [*QUANTISATIONS, ""]:
        if matches := [file for file in whole if part in file.lower()]:
            return matches[0]
    raise UsageError(f"it has no GGUF file named like `{wanted}`", suggest(wanted, whole))


def _from_the_hub(repo: str, wanted: str, cache: Path, notify: Notify) -> Path:
    # Once a model is here, using it contacts nobody.
    note = cache / f"{repo.replace('/', '--')}--{wanted}.path"
    if note.exists() and (known := Path(note.read_text("utf-8"))).exists():
        return known
    try:
        found = _download(repo, wanted, cache, notify)
    except (
        errors.HfHubHTTPError,
        errors.EntryNotFoundError,
        OSError,
        httpx2.HTTPError,
    ) as error:
        cause = str(error).strip().splitlines()[0]
        fix = "Check the name and the network. A gated model needs HF_TOKEN."
        raise UsageError(f"it could not be downloaded: {cause}", fix) from error
    cache.mkdir(parents=True, exist_ok=True)
    note.write_text(str(found), "utf-8")
    return found


def _download(repo: str, wanted: str, cache: Path, notify: Notify) -> Path:
    notify(f"Fetching {repo} from Hugging Face, once.")
    if files := [file for file in hub.list_repo_files(repo) if file.endswith(".gguf")]:
        best = _best(files, wanted)
        shards = best.replace("-00001-of-", "-*-of-")
        return Path(hub.snapshot_download(repo, allow_patterns=[shards])) / best
    check_convertible(json.loads(Path(hub.hf_hub_download(repo, "config.json")).read_bytes()))
    folder = Path(hub.snapshot_download(repo, allow_patterns=SOURCE_FILES))
    return _converted(folder, repo.partition("/")[2], cache, notify)


def _converted(folder: Path, name: str, cache: Path, notify: Notify) -> Path:
    shards = sorted(folder.resolve().glob("model*.safetensors"))
    if not shards or not all((folder / n).exists() for n in ("config.json", "tokenizer.json")):
        fix = "A safetensors model needs config.json, tokenizer.json and model.safetensors."
        raise UsageError("it holds neither a GGUF file nor a safetensors model", fix)
    stamp = repr([CONVERTER, *((str(s), s.stat().st_size, s.stat().st_mtime_ns) for s in shards)])
    target = cache / f"{name}-{sha256(stamp.encode()).hexdigest()[:12]}.gguf"
    cache.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{target}.lock"):
        if not target.exists():
            notify(f"Converting {name} to GGUF, once.")
            draft = target.with_suffix(".part")
            try:
                convert(folder, draft, lambda done: notify(f"  {done}% converted"))
                os.replace(draft, target)
            finally:
                draft.unlink(missing_ok=True)
    return target
