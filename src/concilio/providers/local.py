"""`local:` models: llama.cpp's own server, in this process, on a loopback port behind a key."""

import json
import os
import secrets
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

import xllamacpp

from concilio.errors import UsageError
from concilio.providers.chat import Chat
from concilio.providers.small import Small, Tiny

SLOTS = 3
SMALL_PARAMETERS = 3_000_000_000
TINY_PARAMETERS = 1_000_000_000


@dataclass(frozen=True)
class Embedded:
    url: str
    key: str
    parameters: int
    server: Any

    @property
    def small(self) -> bool:
        return self.parameters < SMALL_PARAMETERS

    @property
    def adapter(self) -> type[Chat]:
        return Tiny if self.parameters < TINY_PARAMETERS else Small if self.small else Chat


_running: dict[Path, Embedded] = {}
_starting = threading.Lock()


def embedded(gguf: Path, context: int = 8192, threads: int | None = None) -> Embedded:
    """The server for this file. It is started once and lasts as long as the process.

    `context` is the most tokens in one call. Memory for every slot's is set aside at the start.
    """
    with _starting:
        if gguf not in _running:
            _running[gguf] = _start(gguf, context, threads or _cores())
        return _running[gguf]


def is_loaded(gguf: Path) -> bool:
    return gguf in _running


def _cores() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(usable or 1, 8)


def _start(gguf: Path, context: int, threads: int) -> Embedded:
    with gguf.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise UsageError("it is not a GGUF file", "For safetensors, name the model's folder.")
    key = secrets.token_urlsafe(24)
    params = xllamacpp.CommonParams()
    params.model.path, params.model_alias = str(gguf), {gguf.name}
    params.hostnames, params.api_keys, params.ui = ["127.0.0.1"], [key], False
    params.n_parallel, params.n_ctx = SLOTS, SLOTS * context
    params.cache_ram_mib, params.verbosity, params.warmup = 1024, -1, False
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = threads
    try:
        server = xllamacpp.Server(params)
    except RuntimeError as error:
        fix = "Check that the file is whole and that there is memory for it."
        raise UsageError(f"llama.cpp could not load it: {error}", fix) from error
    url = server.listening_address
    request = Request(f"{url}/v1/models", headers={"authorization": f"Bearer {key}"})
    with build_opener(ProxyHandler({})).open(request) as response:
        parameters = json.load(response)["data"][0]["meta"]["n_params"]
    return Embedded(url, key, parameters, server)
