"""Google's Gemini API, also at Vertex's paths."""

import json
import re

from tests.support.github_http import Reply
from tests.support.providers.exchange import (
    Call,
    Message,
    ToolCall,
    embedding,
    new_id,
    pieces,
    sse,
    system,
    text_of,
    turn,
)

_STATUSES = {400: "INVALID_ARGUMENT", 403: "PERMISSION_DENIED", 404: "NOT_FOUND", 429: "RESOURCE_EXHAUSTED"}
_STATUSES |= {503: "UNAVAILABLE", 504: "DEADLINE_EXCEEDED"}


def _fields(items, name):
    """That field of each item that has it. Google takes both spellings, and clients use both."""
    other = re.sub("[A-Z]", r"_\g<0>", name).lower()
    return [value for item in items if (value := item.get(name) or item.get(other))]


class Gemini:
    path = "/models/([^/:]+):(streamG|g)enerateContent$"
    stream_type = "text/event-stream"

    def read(self, request, model, verb):
        body = request.json
        messages = system("".join(text_of(given["parts"]) for given in _fields([body], "systemInstruction")))
        for item in body["contents"]:
            parts = item["parts"]
            asked = [ToolCall(f["name"], f.get("args", {}), f["name"]) for f in _fields(parts, "functionCall")]
            results = [(f["name"], json.dumps(f["response"])) for f in _fields(parts, "functionResponse")]
            messages += turn("assistant" if item.get("role") == "model" else "user", text_of(parts), asked, results)
        tools = [tool["name"] for group in _fields(body.get("tools", []), "functionDeclarations") for tool in group]
        return Call("gemini", request, model, messages, tools, verb == "streamG")

    def whole(self, call, answer):
        parts = [{"text": answer.text}] * bool(answer.text or not answer.tool_calls)
        parts += [{"functionCall": {"name": tool.name, "args": tool.arguments}} for tool in answer.tool_calls]
        counts = {
            "promptTokenCount": answer.usage.input,
            "cachedContentTokenCount": answer.usage.cached,
            "candidatesTokenCount": answer.usage.output - answer.usage.reasoning,
            "thoughtsTokenCount": answer.usage.reasoning,
            "totalTokenCount": answer.usage.input + answer.usage.output,
        }
        finish = "MAX_TOKENS" if answer.truncated else "STOP"
        return {
            "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": finish, "index": 0}],
            "usageMetadata": {name: count for name, count in counts.items() if count},
            "modelVersion": answer.model or call.model,
            "responseId": new_id(""),
        }

    def events(self, call, answer):
        whole = self.whole(call, answer)
        [candidate] = whole["candidates"]
        so_far = dict.fromkeys(["promptTokenCount", "totalTokenCount"], answer.usage.input)
        for piece in pieces(answer.text):
            content = {"role": "model", "parts": [{"text": piece}]}
            yield sse(whole | {"candidates": [{"content": content, "index": 0}], "usageMetadata": so_far}, end="\r\n")
        rest = [part for part in candidate["content"]["parts"] if "text" not in part] or [{"text": ""}]
        yield sse(whole | {"candidates": [candidate | {"content": {"role": "model", "parts": rest}}]}, end="\r\n")

    def error(self, status, message):
        if status == 401:  # a bad key comes as a 400
            reply = self.error(400, "API key not valid. Please pass a valid API key.")
            why = {"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": "API_KEY_INVALID"}
            return Reply(400, {"error": reply.body["error"] | {"details": [why]}})
        error = {"code": status, "message": message, "status": _STATUSES.get(status, "INTERNAL")}
        return Reply(status, {"error": error})

    def stream_error(self):
        return sse(self.error(503, "The model is overloaded.").body, end="\r\n")


class GeminiEmbeddings(Gemini):
    path = "/models/([^/:]+):(?:embedContent|batchEmbedContents)$"

    def read(self, request, model):
        items = request.json.get("requests", [request.json])
        return Call("embeddings", request, model, [Message("user", text_of(i["content"]["parts"])) for i in items])

    def whole(self, call, answer):
        vectors = [{"values": embedding(text)} for text in call.transcript]
        return {"embeddings": vectors} if "requests" in call.request.json else {"embedding": vectors[0]}
