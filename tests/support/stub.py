"""A model server that gives exactly the answers that a test wrote, and keeps the requests."""

import inspect
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from aiohttp import web


@dataclass
class Stub:
    url: str = ""
    bodies: list = field(default_factory=list)
    headers: list = field(default_factory=list)
    paths: list = field(default_factory=list)


def completion(content="Use LiPo.", finish="stop", usage=True, **fields):
    message = {"role": "assistant", "content": content, **fields.pop("message", {})}
    counted = {"usage": {"prompt_tokens": 50, "completion_tokens": 5}} if usage else {}
    choices = [{"index": 0, "message": message, "finish_reason": finish}]
    return {"model": "served", "choices": choices, **counted, **fields}


def error(status, message, headers=None, **fields):
    def respond(_body, _request):
        body = {"error": {"message": message, **fields}}
        return web.json_response(body, status=status, headers=headers)

    return respond


@asynccontextmanager
async def stub(*answers):
    """Each answer is JSON, or a function of the body and the request. The last one repeats."""
    server = Stub()

    async def handle(request):
        body = await request.json()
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
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    server.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    try:
        yield server
    finally:
        await runner.cleanup()
