"""Anthropic's Messages API."""

import json

from tests.support.github_http import Reply
from tests.support.providers.exchange import Call, ToolCall, new_id, pieces, sse, system, text_of, turn

_ERRORS = {400: "invalid_request", 401: "authentication", 402: "billing", 403: "permission", 404: "not_found"}
_ERRORS |= {429: "rate_limit", 504: "timeout", 529: "overloaded"}


def stop_reason(answer):
    return "max_tokens" if answer.truncated else "tool_use" if answer.tool_calls else "end_turn"


class Messages:
    path = "/messages$"
    stream_type = "text/event-stream; charset=utf-8"

    def read(self, request):
        body = request.json
        messages = system(text_of(body.get("system")))
        for item in body["messages"]:
            blocks = item["content"] if isinstance(item["content"], list) else []
            asked = [ToolCall(b["name"], b["input"], b["id"]) for b in blocks if b["type"] == "tool_use"]
            results = [(b["tool_use_id"], text_of(b.get("content"))) for b in blocks if b["type"] == "tool_result"]
            messages += turn(item["role"], text_of(item["content"]), asked, results)
        tools = [tool["name"] for tool in body.get("tools") or []]
        return Call("messages", request, body.get("model"), messages, tools, bool(body.get("stream")))

    def whole(self, call, answer):
        content = [{"type": "text", "text": answer.text}] * bool(answer.text)
        for tool in answer.tool_calls:
            asked = {"id": tool.id or new_id("toolu_"), "name": tool.name, "input": tool.arguments}
            content.append({"type": "tool_use", **asked})
        return {
            "id": new_id("msg_"),
            "type": "message",
            "role": "assistant",
            "model": answer.model or call.model,
            "content": content,
            "stop_reason": stop_reason(answer),
            "stop_sequence": None,
            "usage": {
                "input_tokens": answer.usage.input - answer.usage.cached,
                "cache_read_input_tokens": answer.usage.cached,
                "cache_creation_input_tokens": 0,
                "output_tokens": answer.usage.output,
                "output_tokens_details": {"thinking_tokens": answer.usage.reasoning},
            },
        }

    def events(self, call, answer):
        return (sse(step, step["type"]) for step in self.steps(self.whole(call, answer)))

    def steps(self, whole):
        first_usage = whole["usage"] | {"output_tokens": 1, "output_tokens_details": None}
        yield {"type": "message_start", "message": whole | {"content": [], "stop_reason": None, "usage": first_usage}}
        for at, block in enumerate(whole["content"]):
            if block["type"] == "text":
                empty, deltas = {"text": ""}, [{"type": "text_delta", "text": text} for text in pieces(block["text"])]
            else:
                empty, texts = {"input": {}}, pieces(json.dumps(block["input"]))
                deltas = [{"type": "input_json_delta", "partial_json": text} for text in texts]
            yield {"type": "content_block_start", "index": at, "content_block": block | empty}
            yield from ({"type": "content_block_delta", "index": at, "delta": delta} for delta in deltas)
            yield {"type": "content_block_stop", "index": at}
        stop = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
        yield {"type": "message_delta", "delta": stop, "usage": whole["usage"]}
        yield {"type": "message_stop"}

    def error(self, status, message):
        error = {"type": f"{_ERRORS.get(status, 'api')}_error", "message": message}
        return Reply(status, {"type": "error", "error": error})

    def stream_error(self):
        return sse(self.error(529, "Overloaded").body, "error")
