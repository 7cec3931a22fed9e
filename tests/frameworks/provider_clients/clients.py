"""Goes through a tool loop with each of Python's SDKs, and prints what they read."""

import json
from functools import partial

import anthropic
import boto3
import openai
from botocore.config import Config
from google import genai

SYSTEM, SCHEMA = "Be brief.", {"type": "object", "properties": {"city": {"type": "string"}}}
gpt, azure = openai.OpenAI(max_retries=0), openai.AzureOpenAI(max_retries=0)
claude, google = anthropic.Anthropic(max_retries=0), genai.Client()
bedrock = boto3.client("bedrock-runtime", config=Config(retries={"total_max_attempts": 1}))


def chat(text, stream, client=gpt):
    def ask(*more):
        messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": text}, *more]
        tools = [{"type": "function", "function": {"name": "weather", "parameters": SCHEMA, "strict": True}}]
        request = {"model": "m", "messages": messages, "tools": tools}
        if not stream:
            return client.chat.completions.create(**request)
        with client.chat.completions.stream(**request, stream_options={"include_usage": True}) as events:
            return events.get_final_completion()

    asked = ask().choices[0].message
    [tool] = asked.tool_calls
    reply = ask(asked.model_dump(), {"role": "tool", "tool_call_id": tool.id, "content": "sunny"})
    counts = reply.usage.prompt_tokens, reply.usage.completion_tokens
    return json.loads(tool.function.arguments), reply.choices[0].message.content, *counts


def responses(text, stream):
    def ask(**request):
        tools = [{"type": "function", "name": "weather", "parameters": SCHEMA}]
        request |= {"model": "m", "instructions": SYSTEM, "tools": tools}
        if not stream:
            return gpt.responses.create(**request)
        with gpt.responses.stream(**request) as events:
            return events.get_final_response()

    first = ask(input=text)
    [tool] = first.output
    result = {"type": "function_call_output", "call_id": tool.call_id, "output": "sunny"}
    reply = ask(input=[result], previous_response_id=first.id)
    return json.loads(tool.arguments), reply.output_text, reply.usage.input_tokens, reply.usage.output_tokens


def messages(text, stream, client=claude):
    def ask(*more):
        request = {"model": "m", "max_tokens": 99, "system": SYSTEM, "messages": [{"role": "user", "content": text}]}
        request |= {"messages": [*request["messages"], *more], "tools": [{"name": "weather", "input_schema": SCHEMA}]}
        if not stream:
            return client.messages.create(**request)
        with client.messages.stream(**request) as events:
            return events.get_final_message()

    [tool] = ask().content
    result = {"type": "tool_result", "tool_use_id": tool.id, "content": "sunny"}
    reply = ask({"role": "assistant", "content": [tool]}, {"role": "user", "content": [result]})
    return tool.input, reply.content[0].text, reply.usage.input_tokens, reply.usage.output_tokens


def gemini(text, stream):
    def ask(*more):
        config = {"system_instruction": SYSTEM, "tools": [{"function_declarations": [{"name": "weather"}]}]}
        request = {"model": "m", "contents": [text, *more], "config": config}
        models = google.models
        return list(models.generate_content_stream(**request)) if stream else [models.generate_content(**request)]

    [first] = ask()
    result = {"function_response": {"name": "weather", "response": {"output": "sunny"}}}
    chunks = ask(first.candidates[0].content, {"role": "user", "parts": [result]})
    counts = chunks[-1].usage_metadata.prompt_token_count, chunks[-1].usage_metadata.candidates_token_count
    return first.function_calls[0].args, "".join(chunk.text for chunk in chunks), *counts


def converse(text, stream):
    def ask(*more):
        request = {"modelId": "m:0", "messages": [{"role": "user", "content": [{"text": text}]}, *more]}
        tools = [{"toolSpec": {"name": "weather", "inputSchema": {"json": SCHEMA}}}]
        request |= {"system": [{"text": SYSTEM}], "toolConfig": {"tools": tools}}
        if not stream:
            reply = bedrock.converse(**request)
            return reply["output"]["message"]["content"][0], reply["usage"]
        events = [body for event in bedrock.converse_stream(**request)["stream"] for body in event.values()]
        deltas = [event["delta"] for event in events if "delta" in event]
        joined = "".join(delta.get("text") or delta["toolUse"]["input"] for delta in deltas)
        use = events[1].get("start", {}).get("toolUse")
        return {"toolUse": use | {"input": json.loads(joined)}} if use else {"text": joined}, events[-1]["usage"]

    asked, _ = ask()
    result = {"toolResult": {"toolUseId": asked["toolUse"]["toolUseId"], "content": [{"text": "sunny"}]}}
    block, usage = ask({"role": "assistant", "content": [asked]}, {"role": "user", "content": [result]})
    return asked["toolUse"]["input"], block["text"], usage["inputTokens"], usage["outputTokens"]


def outcome(client, text, stream):
    try:
        return client(text, stream)
    except Exception as error:
        # One of these would be this script's own, after the SDK took a faulty reply for a sound one.
        ours = isinstance(error, AttributeError | LookupError | TypeError | ValueError)
        return f"{'missed' if ours else 'raised'} {error!r}"


def refusal(**request):
    try:
        gpt.responses.create(model="m", **request)
    except openai.APIStatusError as error:
        return error.status_code


on_bedrock = anthropic.AnthropicBedrock(base_url=bedrock.meta.endpoint_url, max_retries=0)
clients = {client.__name__: client for client in (chat, responses, messages, gemini, converse)}
clients |= {"azure": partial(chat, client=azure), "invoke": partial(messages, client=on_bedrock)}
inputs = ["Weather?", "429", "error", "cut", "hang up"]
seen = {
    f"{name} {mode}": {text: outcome(client, text, mode == "streamed") for text in inputs}
    for name, client in clients.items()
    for mode in ("whole", "streamed")
}
seen["embeddings"] = [
    gpt.embeddings.create(model="m", input="a b").data[0].embedding,
    google.models.embed_content(model="m", contents="a b").embeddings[0].values,
    json.load(bedrock.invoke_model(modelId="m", body='{"inputText": "a b"}')["body"])["embedding"],
]
seen["unknown"] = {
    "response": refusal(input="a", previous_response_id="resp_1"),
    "unstored": refusal(input="a", previous_response_id=gpt.responses.create(model="m", input="a", store=False).id),
    "item": refusal(input=[{"type": "item_reference", "id": "msg_1"}]),
    "tool call": refusal(input=[{"type": "function_call_output", "call_id": "call_1", "output": ""}]),
}
print(json.dumps(seen))
