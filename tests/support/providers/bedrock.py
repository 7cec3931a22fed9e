"""Bedrock's Converse API, and its Invoke API for Anthropic's models and Titan's embeddings."""

import base64
import json
import struct
import zlib
from dataclasses import replace
from urllib.parse import unquote

from tests.support.github_http import Reply
from tests.support.providers.anthropic import Messages, stop_reason
from tests.support.providers.exchange import Call, Message, ToolCall, embedding, new_id, pieces, system, text_of, turn

_ERRORS = {400: "Validation", 403: "AccessDenied", 404: "ResourceNotFound", 408: "ModelTimeout", 429: "Throttling"}
_ERRORS |= {503: "ServiceUnavailable"}


def _frame(name, payload, kind="event"):
    """One message of AWS's binary event stream."""
    fields = {f":{kind}-type": name, ":content-type": "application/json", ":message-type": kind}
    headers = b"".join(
        struct.pack(f">B{len(key)}sBH", len(key), key.encode(), 7, len(value)) + value.encode()  # 7 is a string
        for key, value in fields.items()
    )
    body = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + body
    return message + struct.pack(">I", zlib.crc32(message))


class _Bedrock:
    stream_type = "application/vnd.amazon.eventstream"

    def error(self, status, message):
        status = 403 if status == 401 else status
        kind = f"{_ERRORS.get(status, 'InternalServer')}Exception"
        return Reply(status, {"message": message}, {"x-amzn-ErrorType": kind})

    def stream_error(self):
        return _frame("throttlingException", {"message": "Too many requests."}, "exception")


class Converse(_Bedrock):
    path = "/model/(.+)/converse(-stream)?$"

    def read(self, request, model, stream):
        body = request.json
        messages = system(text_of(body.get("system")))
        for item in body["messages"]:
            uses, results = ([b[kind] for b in item["content"] if kind in b] for kind in ("toolUse", "toolResult"))
            asked = [ToolCall(use["name"], use["input"], use["toolUseId"]) for use in uses]
            results = [
                (result["toolUseId"], "".join(b.get("text") or json.dumps(b.get("json")) for b in result["content"]))
                for result in results
            ]
            messages += turn(item["role"], text_of(item["content"]), asked, results)
        tools = [tool["toolSpec"]["name"] for tool in body.get("toolConfig", {}).get("tools", []) if "toolSpec" in tool]
        return Call("converse", request, unquote(model), messages, tools, bool(stream))

    def whole(self, call, answer):
        content = [{"text": answer.text}] * bool(answer.text)
        for tool in answer.tool_calls:
            use = {"toolUseId": tool.id or new_id("tooluse_"), "name": tool.name, "input": tool.arguments}
            content.append({"toolUse": use})
        return {
            "output": {"message": {"role": "assistant", "content": content}},
            "stopReason": stop_reason(answer),
            "usage": {
                "inputTokens": answer.usage.input - answer.usage.cached,
                "cacheReadInputTokens": answer.usage.cached,
                "outputTokens": answer.usage.output,
                "totalTokens": answer.usage.input + answer.usage.output,
            },
            "metrics": {"latencyMs": round(answer.delay * 1000)},
        }

    def events(self, call, answer):
        whole = self.whole(call, answer)
        yield _frame("messageStart", {"role": "assistant"})
        for at, block in enumerate(whole["output"]["message"]["content"]):
            place = {"contentBlockIndex": at}
            if use := block.get("toolUse"):
                deltas = [{"toolUse": {"input": piece}} for piece in pieces(json.dumps(use.pop("input")))]
                yield _frame("contentBlockStart", place | {"start": {"toolUse": use}})
            else:
                deltas = [{"text": piece} for piece in pieces(block["text"])]
            yield from (_frame("contentBlockDelta", place | {"delta": delta}) for delta in deltas)
            yield _frame("contentBlockStop", place)
        yield _frame("messageStop", {"stopReason": whole["stopReason"]})
        yield _frame("metadata", {"usage": whole["usage"], "metrics": whole["metrics"]})


class Invoke(_Bedrock):
    path = "/model/(.+)/invoke(-with-response-stream)?$"
    _claude = Messages()

    def read(self, request, model, stream):
        if "inputText" in request.json:
            return Call("embeddings", request, unquote(model), [Message("user", request.json["inputText"])])
        return replace(self._claude.read(request), api="invoke", model=unquote(model), stream=bool(stream))

    def whole(self, call, answer):
        if call.api == "embeddings":
            return {"embedding": embedding(call.text), "inputTextTokenCount": answer.usage.input}
        return self._claude.whole(call, answer)

    def events(self, call, answer):
        for step in self._claude.steps(self.whole(call, answer)):
            yield _frame("chunk", {"bytes": base64.b64encode(json.dumps(step).encode()).decode()})
