"""A model server that gives exactly the answers that a test wrote, and keeps the requests."""

import inspect
import json
import os
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from aiohttp import web

from concilio import Engine
from tests.support.workloads import one_step

KEY = "sk-very-secret-key"


@dataclass
class Stub:
    url: str = ""
    port: int = 0
    bodies: list = field(default_factory=list)
    headers: list = field(default_factory=list)
    paths: list = field(default_factory=list)


def completion(content="Use LiPo.", finish="stop", usage=True, **fields):
    message = {"role": "assistant", "content": content, **fields.pop("message", {})}
    counted = {"usage": {"prompt_tokens": 50, "completion_tokens": 5}} if usage else {}
    choices = [{"index": 0, "message": message, "finish_reason": finish}]
    return {"model": "served", "choices": choices, **counted, **fields}


def error(status, message, /, headers=None, **fields):
    def respond(_body, _request):
        body = {"error": {"message": message, **fields}}
        return web.json_response(body, status=status, headers=headers)

    return respond


def page(body, kind="text/html"):
    return lambda *_: web.Response(text=body, content_type=kind)


def events(*values):
    lines = (value if isinstance(value, str) else json.dumps(value) for value in values)
    return page("".join(f"data: {line}\n\n" for line in lines), "text/event-stream")


async def run_on(server, model="vllm:m", ceremony=None, sources=(), **options):
    """A run whose model is at this server, whichever of the usual providers it names."""
    urls = "VLLM_BASE_URL", "OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "OLLAMA_HOST"
    keys = "VLLM_API_KEY", "OPENAI_API_KEY", "ANTHROPIC_API_KEY"
    env = os.environ | dict.fromkeys(urls, server.url) | dict.fromkeys(keys, KEY)
    async with Engine(model=model, env=env, **options) as engine:
        return await engine.run(ceremony or one_step(), sources=sources)


@asynccontextmanager
async def stub(*answers, tls=None):
    """Each answer is JSON, or a function of the body and the request. The last one repeats."""
    server = Stub()

    async def handle(request):
        body = await request.json() if "form" not in request.content_type else await request.post()
        answer = answers[min(len(server.bodies), len(answers) - 1)]
        server.bodies.append(body)
        server.headers.append(request.headers)
        server.paths.append(request.path_qs)
        while callable(answer):
            answer = answer(body, request)
            answer = await answer if inspect.isawaitable(answer) else answer
        return answer if isinstance(answer, web.StreamResponse) else web.json_response(answer)

    app = web.Application(client_max_size=2**26)
    app.router.add_post("/{path:.*}", handle)
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
    server.port = runner.addresses[0][1]
    server.url = f"http://127.0.0.1:{server.port}"
    try:
        yield server
    finally:
        await runner.cleanup()
