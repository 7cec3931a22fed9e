"""OpenAI's Chat Completions, Responses and embeddings, at its own paths and at Azure's."""

import base64
import json
import struct
import time

from tests.support.github_http import Refused, Reply
from tests.support.providers.exchange import Call, Message, ToolCall, embedding, new_id, pieces, sse, system, text_of

_DEPLOYMENT = "(?:/deployments/([^/]+))?"


class _OpenAI:
    stream_type = "text/event-stream; charset=utf-8"

    def error(self, status, message, code=None):
        code = code or {401: "invalid_api_key", 429: "rate_limit_exceeded"}.get(status)
        kind = "server_error" if status >= 500 else "requests" if status == 429 else "invalid_request_error"
        return Reply(status, {"error": {"message": message, "type": kind, "param": None, "code": code}})

    def refuse(self, *why):
        reply = self.error(*why)
        raise Refused(reply.status, reply.body)


def _role(item):
    return "system" if item["role"] == "developer" else item["role"]


class Chat(_OpenAI):
    path = f"{_DEPLOYMENT}/chat/completions$"

    def read(self, request, deployment):
        body, messages = request.json, []
        for item in body["messages"]:
            asked = [
                ToolCall(tool["function"]["name"], json.loads(tool["function"]["arguments"]), tool["id"])
                for tool in item.get("tool_calls") or []
            ]
            messages.append(Message(_role(item), text_of(item.get("content")), asked, item.get("tool_call_id")))
        tools = [tool["function"]["name"] for tool in body.get("tools") or []]
        return Call("chat", request, deployment or body["model"], messages, tools, bool(body.get("stream")))

    def whole(self, call, answer):
        message = {"role": "assistant", "content": answer.text or (None if answer.tool_calls else ""), "refusal": None}
        for tool in answer.tool_calls:
            function = {"name": tool.name, "arguments": json.dumps(tool.arguments)}
            asked = {"id": tool.id or new_id("call_"), "type": "function", "function": function}
            message.setdefault("tool_calls", []).append(asked)
        finish = "length" if answer.truncated else "tool_calls" if answer.tool_calls else "stop"
        return {
            "id": new_id("chatcmpl-"),
            "object": "chat.completion",
            "created": int(time.time()),
            "model": answer.model or call.model,
            "choices": [{"index": 0, "message": message, "finish_reason": finish}],
            "usage": {
                "prompt_tokens": answer.usage.input,
                "completion_tokens": answer.usage.output,
                "total_tokens": answer.usage.input + answer.usage.output,
                "prompt_tokens_details": {"cached_tokens": answer.usage.cached},
                "completion_tokens_details": {"reasoning_tokens": answer.usage.reasoning},
            },
        }

    def events(self, call, answer):
        whole = self.whole(call, answer) | {"object": "chat.completion.chunk"}
        [choice], usage = whole.pop("choices"), whole.pop("usage")

        def chunk(delta, finish=None):
            return sse(whole | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})

        yield chunk({"role": "assistant", "content": None if choice["message"]["content"] is None else ""})
        yield from (chunk({"content": piece}) for piece in pieces(answer.text))
        for at, tool in enumerate(choice["message"].get("tool_calls", [])):
            yield chunk({"tool_calls": [tool | {"index": at, "function": tool["function"] | {"arguments": ""}}]})
            for piece in pieces(tool["function"]["arguments"]):
                yield chunk({"tool_calls": [{"index": at, "function": {"arguments": piece}}]})
        yield chunk({}, choice["finish_reason"])
        if (call.request.json.get("stream_options") or {}).get("include_usage"):
            yield sse(whole | {"choices": [], "usage": usage})
        yield b"data: [DONE]\n\n"

    def stream_error(self):
        return sse(self.error(500, "The server had an error.").body)


class Responses(_OpenAI):
    path = "/responses$"

    def __init__(self, stored):
        self._stored = stored

    def read(self, request):
        body, messages = request.json, []
        if previous := body.get("previous_response_id"):
            if previous not in self._stored:
                self.refuse(400, f"Previous response with id '{previous}' not found.", "previous_response_not_found")
            messages += self._stored[previous]
        items = body.get("input", [])
        for item in [{"role": "user", "content": items}] if isinstance(items, str) else items:
            messages += self._messages(item)
        tools = [tool.get("name", tool["type"]) for tool in body.get("tools") or []]
        messages = system(body.get("instructions")) + messages
        return Call("responses", request, body["model"], messages, tools, bool(body.get("stream")))

    def _messages(self, item):
        match item.get("type") or ("message" if "role" in item else "item_reference"):
            case "item_reference" if item["id"] in self._stored:
                return self._stored[item["id"]]
            case "item_reference":
                self.refuse(404, f"Item with id '{item['id']}' not found.")
            case "message":
                return [Message(_role(item), text_of(item["content"]))]
            case "function_call":
                asked = ToolCall(item["name"], json.loads(item["arguments"]), item["call_id"])
                return [Message("assistant", tool_calls=[asked])]
            case "function_call_output":
                return [Message("tool", text_of(item["output"]), answers=item["call_id"])]
        return []

    def whole(self, call, answer):
        body, output = call.request.json, []
        if answer.text or not answer.tool_calls:
            part = {"type": "output_text", "text": answer.text, "annotations": [], "logprobs": []}
            output.append({"type": "message", "id": new_id("msg_"), "role": "assistant", "content": [part]})
        for tool in answer.tool_calls:
            asked = {"call_id": tool.id or new_id("call_"), "name": tool.name, "arguments": json.dumps(tool.arguments)}
            output.append({"type": "function_call", "id": new_id("fc_"), **asked})
        response = {
            "id": new_id("resp_"),
            "object": "response",
            "created_at": int(time.time()),
            "status": "incomplete" if answer.truncated else "completed",
            "incomplete_details": {"reason": "max_output_tokens"} if answer.truncated else None,
            "error": None,
            "model": answer.model or call.model,
            "output": [item | {"status": "completed"} for item in output],
            "parallel_tool_calls": True,
            "tool_choice": body.get("tool_choice") or "auto",
            "tools": body.get("tools") or [],
            "instructions": body.get("instructions"),
            "previous_response_id": body.get("previous_response_id"),
            "store": body.get("store") is not False,
            "usage": {
                "input_tokens": answer.usage.input,
                "input_tokens_details": {"cached_tokens": answer.usage.cached, "cache_write_tokens": 0},
                "output_tokens": answer.usage.output,
                "output_tokens_details": {"reasoning_tokens": answer.usage.reasoning},
                "total_tokens": answer.usage.input + answer.usage.output,
            },
        }
        if response["store"]:
            said = {item["id"]: self._messages(item) for item in output}
            earlier = call.messages[bool(body.get("instructions")) :]  # instructions don't carry over
            self._stored |= said | {response["id"]: earlier + [message for [message] in said.values()]}
        return response

    def events(self, call, answer):
        for at, (kind, fields) in enumerate(self._steps(self.whole(call, answer))):
            yield sse({"type": f"response.{kind}", "sequence_number": at, **fields}, f"response.{kind}")

    def _steps(self, whole):
        begun = whole | {"status": "in_progress", "incomplete_details": None, "output": [], "usage": None}
        yield "created", {"response": begun}
        yield "in_progress", {"response": begun}
        for at, item in enumerate(whole["output"]):
            place = {"output_index": at, "item_id": item["id"]}
            empty = {"status": "in_progress"} | ({"content": []} if "content" in item else {"arguments": ""})
            yield "output_item.added", {"output_index": at, "item": item | empty}
            if "content" in item:
                [part], place = item["content"], place | {"content_index": 0}
                yield "content_part.added", place | {"part": part | {"text": ""}}
                for piece in pieces(part["text"]):
                    yield "output_text.delta", place | {"delta": piece, "logprobs": []}
                yield "output_text.done", place | {"text": part["text"], "logprobs": []}
                yield "content_part.done", place | {"part": part}
            else:
                for piece in pieces(item["arguments"]):
                    yield "function_call_arguments.delta", place | {"delta": piece}
                yield "function_call_arguments.done", place | {"arguments": item["arguments"]}
            yield "output_item.done", {"output_index": at, "item": item}
        yield whole["status"], {"response": whole}

    def stream_error(self):
        # The API's reference has the fields at the top, and the SDKs look for them under `error`.
        fields = {"code": "server_error", "message": "The server had an error.", "param": None}
        error = {"type": "server_error", **fields}
        return sse({"type": "error", "sequence_number": 999, **fields, "error": error}, "error")


class Embeddings(_OpenAI):
    path = f"{_DEPLOYMENT}/embeddings$"

    def read(self, request, deployment):
        given = request.json["input"]
        messages = [Message("user", str(text)) for text in ([given] if isinstance(given, str) else given)]
        return Call("embeddings", request, deployment or request.json["model"], messages)

    def whole(self, call, answer):
        vectors = [embedding(text) for text in call.transcript]
        if call.request.json.get("encoding_format") == "base64":
            vectors = [base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode() for vector in vectors]
        return {
            "object": "list",
            "model": answer.model or call.model,
            "data": [{"object": "embedding", "index": at, "embedding": vector} for at, vector in enumerate(vectors)],
            "usage": {"prompt_tokens": answer.usage.input, "total_tokens": answer.usage.input},
        }
