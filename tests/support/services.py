"""Stand-ins for hosted services and Ollama, as answers for `stub`.

Each checks the request's path and credentials as its service does, and has the maker's own SDK
check the shape of the request and of the reply. The words are the simulator's.
"""

import json
import re
import struct
import zlib

from aiohttp import web
from pydantic import TypeAdapter

from tests.support import hosted, simllm
from tests.support.stub import KEY, completion, error

AWS = {"AWS_ACCESS_KEY_ID": "AKIDEXAMPLE", "AWS_SECRET_ACCESS_KEY": KEY, "AWS_REGION": "eu-west-1"}
_SIMULATOR = simllm.Server(simllm.parse_options(["--tokens", "30", "--positions", "aab"]))


def written(prompt, schema=None):
    call = simllm.Call(len(_SIMULATOR.calls), "sim", prompt, 0, 0)
    _SIMULATOR.calls.append(call)
    _SIMULATOR.compose(call, {"response_format": {"schema": schema}})
    return call.reply


def _reply(body, request, whole, *events):
    if not (body.get("stream") or "stream" in request.path):
        return whole
    text = "".join(f"data: {json.dumps(event)}\n\n" for event in events or [whole])
    return web.Response(text=text, content_type="text/event-stream")


def _chat(body, request, **more):
    prompt = "".join(text for text, _ in hosted.blocks_of(body))
    text = written(prompt, simllm.schema_of(body, ""))
    usage = {"prompt_tokens": len(prompt) // 4, "completion_tokens": 30}
    whole = completion(text, **more) | {"usage": usage}
    opening = {"model": "", "choices": [], "prompt_filter_results": []}  # As Azure's streams open.
    delta = {"choices": [{"delta": {"content": text}, "finish_reason": "stop"}]}
    return _reply(body, request, whole, opening, whole | delta)


def openrouter(body, request):
    if request.headers.get("authorization") != f"Bearer {KEY}":
        return error(401, "No auth credentials found", code=401)
    return _chat(body, request, provider="DeepInfra")


def azure(body, request):
    if request.path != "/openai/v1/chat/completions":
        return error(404, "Resource not found", code="404")
    given = request.headers.get("api-key"), request.headers.get("authorization")
    if given not in ((KEY, None), (None, "Bearer entra-token")):
        return error(401, "Access denied due to invalid subscription key", code="401")
    if objection := hosted.openai_objection(body):
        return error(400, objection)
    return _chat(body, request)


def responses_only(body, request):
    from openai.types.responses import Response, response_create_params

    if request.headers.get("authorization") != f"Bearer {KEY}":
        return error(401, "Incorrect API key provided", code="invalid_api_key")
    if request.path != "/v1/responses":
        said = "This model is only supported in v1/responses and not in v1/chat/completions."
        return error(404, said, type="invalid_request_error", param="model")
    shape = response_create_params.ResponseCreateParamsBase
    assert TypeAdapter(shape).validate_python(body).keys() == body.keys() - {"stream"}
    assert body["store"] is False
    prompt = "".join(text for text, _ in hosted.blocks_of({"messages": body["input"]}))
    text = written(prompt, body.get("text", {}).get("format", {}).get("schema"))
    said = {"type": "output_text", "text": text, "annotations": []}
    item = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed"}
    usage = {"input_tokens": len(prompt) // 4, "output_tokens": 30, "total_tokens": 0}
    usage["input_tokens_details"] = {"cached_tokens": 0, "cache_write_tokens": 0}
    usage["output_tokens_details"] = {"reasoning_tokens": 0}
    whole = {"id": "resp_1", "object": "response", "created_at": 1, "model": body["model"]}
    whole |= {"parallel_tool_calls": False, "tool_choice": "auto", "tools": [], "usage": usage}
    whole |= {"status": "completed", "output": [item | {"content": [said]}]}
    Response.model_validate(whole)
    at = {"item_id": "msg_1", "output_index": 0, "content_index": 0, "logprobs": []}
    return _reply(
        body,
        request,
        whole,
        {"type": "response.created", "response": whole | {"output": [], "status": "in_progress"}},
        {"type": "response.output_text.delta", "delta": text, **at},
        {"type": "response.completed", "response": whole},
    )


def google_error(code, status, message, *details):
    return error(code, message, code=code, status=status, details=list(details))


def generated(text, finish="STOP", read=50):
    from google.genai.types import GenerateContentResponse

    candidate = {"content": {"role": "model", "parts": [{"text": text}]}, "finishReason": finish}
    usage = {"promptTokenCount": read, "candidatesTokenCount": 30, "thoughtsTokenCount": 70}
    whole = {"candidates": [candidate], "usageMetadata": usage, "modelVersion": "served"}
    GenerateContentResponse.model_validate(whole)
    return whole


def _generate(body, request):
    from google.genai.types import Content, GenerationConfig

    config = GenerationConfig.model_validate(body["generationConfig"])
    [turn] = map(Content.model_validate, body["contents"])
    prompt = "".join(part.text for part in turn.parts)
    whole = generated(written(prompt, config.response_json_schema), read=len(prompt) // 4)
    return _reply(body, request, whole)


def gemini(body, request):
    if request.headers.get("x-goog-api-key") != KEY:
        said = "API key not valid. Please pass a valid API key."
        return google_error(400, "INVALID_ARGUMENT", said)
    assert re.fullmatch(r"/v1beta/models/[\w.-]+:(streamG|g)enerateContent", request.path)
    return _generate(body, request)


def vertex(body, request):
    if request.headers.get("authorization") != f"Bearer {KEY}":
        said = "Request had invalid authentication credentials."
        return google_error(401, "UNAUTHENTICATED", said)
    assert "/projects/ours/locations/global/publishers/google/models/" in request.path
    return _generate(body, request)


def aws_error(status, kind, message):
    headers = {"x-amzn-ErrorType": kind}
    return lambda *_: web.json_response({"message": message}, status=status, headers=headers)


async def _is_signed(request):
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    given = request.headers.get("authorization", "")
    if not (signed := re.search(r"SignedHeaders=(.*?), Signature=(\w+)", given)):
        return given == f"Bearer {KEY}"
    headers = {name: request.headers[name] for name in signed[1].split(";")}
    again = AWSRequest("POST", f"http://{request.host}{request.raw_path}", headers)
    again.data, again.context["timestamp"] = await request.read(), headers["x-amz-date"]
    signer = SigV4Auth(Credentials(AWS["AWS_ACCESS_KEY_ID"], KEY), "bedrock", AWS["AWS_REGION"])
    text = signer.string_to_sign(again, signer.canonical_request(again))
    return signer.signature(text, again) == signed[2]


def _aws_frame(kind, value):
    named = {":message-type": "event", ":event-type": kind, ":content-type": "application/json"}
    head = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(text)) + text.encode()
        for name, text in named.items()
    )
    payload = json.dumps(value).encode()
    frame = struct.pack(">II", len(head) + len(payload) + 16, len(head))
    frame += struct.pack(">I", zlib.crc32(frame)) + head + payload
    return frame + struct.pack(">I", zlib.crc32(frame))


async def bedrock(body, request):
    if not await _is_signed(request):
        said = "The request signature we calculated does not match the signature you provided."
        return aws_error(403, "InvalidSignatureException", said)
    turns = [*body.get("system", ()), *body["messages"][0]["content"]]
    prompt = "".join(part.get("text", "") for part in turns)
    form = body.get("outputConfig", {}).get("textFormat", {}).get("structure", {})
    in_words = re.search(r"with this schema:\s+(.*)", prompt)  # For a model that enforces none.
    schema = form["jsonSchema"]["schema"] if form else in_words and in_words[1]
    text = written(prompt, schema and json.loads(schema))
    usage = {"inputTokens": len(prompt) // 4, "outputTokens": 30, "totalTokens": 0}
    ending, counted = {"stopReason": "end_turn"}, {"usage": usage, "metrics": {"latencyMs": 1}}
    if request.path.endswith("/converse"):
        message = {"role": "assistant", "content": [{"text": text}]}
        return {"output": {"message": message}, **ending, **counted}
    frames = {
        "messageStart": {"role": "assistant"},
        "contentBlockDelta": {"contentBlockIndex": 0, "delta": {"text": text}},
        "contentBlockStop": {"contentBlockIndex": 0},
        "messageStop": ending,
        "metadata": counted,
    }
    stream = b"".join(_aws_frame(*frame) for frame in frames.items())
    return web.Response(body=stream, content_type="application/vnd.amazon.eventstream")


def ollama(body, request):
    """Its model has a context of 65,536 tokens, and a call gets 4,096 unless it asks for more."""
    [turn], native = body["messages"], request.path == "/api/chat"
    context = min(body.get("options", {}).get("num_ctx", 4096), 65_536)
    if (read := len(turn["content"]) // 3) > context:
        if native and body.get("truncate") is False:
            said = "the input length exceeds the context length"
            return web.json_response({"error": said}, status=400)
        read = context // 2 + 2
    text = written(turn["content"], body.get("format"))
    if not native:
        return completion(text) | {"usage": {"prompt_tokens": read, "completion_tokens": 30}}
    said = {"model": body["model"], "message": {"role": "assistant", "content": text}}
    end = {"done": True, "done_reason": "stop", "prompt_eval_count": read, "eval_count": 30}
    if body.get("stream") is False:
        return said | end
    lines = f"{json.dumps(said)}\n{json.dumps(end)}\n"
    return web.Response(text=lines, content_type="application/x-ndjson")
