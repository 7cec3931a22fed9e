"""An app that asks its model through the client that its input names, and takes no care of evalveto.

As a script, it prints the answers to the inputs that it is given.
"""

import asyncio
import json
import sys

import agents
import anthropic
import boto3
import litellm
import openai
import pydantic_ai
from botocore.config import Config
from google import genai
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_openai import ChatOpenAI

HURRIED = None  # seconds that the inputs with `hurried` are given

gpt, azure, claude, google = openai.OpenAI(), openai.AzureOpenAI(), anthropic.Anthropic(), genai.Client()
async_gpt, async_claude = openai.AsyncOpenAI(), anthropic.AsyncAnthropic()
bedrock = boto3.client("bedrock-runtime")
hurried_bedrock = boto3.client("bedrock-runtime", config=Config(read_timeout=HURRIED, retries={"max_attempts": 0}))


def weather(city: str) -> str:
    """The weather in a city."""
    return f"sunny in {city}"


graph = create_agent(ChatOpenAI(model="gpt-4o-mini"), [weather])
claude_graph = create_agent(ChatAnthropic(model="claude-haiku-4-5"), [weather])
typed = pydantic_ai.Agent("openai:gpt-4o-mini", tools=[weather])
typed_claude = pydantic_ai.Agent("anthropic:claude-haiku-4-5", tools=[weather])
agent = agents.Agent(name="forecaster", model="gpt-4o-mini", tools=[agents.function_tool(weather)])


def asked(text, model="gpt-4o-mini", **more):
    return {"model": model, "messages": [{"role": "user", "content": text}], **more}


def said(reply):
    return reply.choices[0].message.content


def joined(chunks):
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices)


async def gathered(stream):
    return [chunk async for chunk in await stream]


def to_bedrock(text):
    return {"modelId": "amazon.nova-lite-v1:0", "messages": [{"role": "user", "content": [{"text": text}]}]}


def responses_streamed(text):
    with gpt.responses.stream(model="gpt-4o-mini", input=text) as events:
        return events.get_final_response().output_text


def anthropic_streamed(text):
    with claude.messages.stream(**asked(text, max_tokens=99)) as events:
        return "".join(events.text_stream)


def bedrock_streamed(text):
    events = bedrock.converse_stream(**to_bedrock(text))["stream"]
    return "".join(event["contentBlockDelta"]["delta"]["text"] for event in events if "contentBlockDelta" in event)


def bedrock_embeddings(text):
    reply = bedrock.invoke_model(modelId="amazon.titan-embed-text-v2:0", body=json.dumps({"inputText": text}))
    return len(json.load(reply["body"])["embedding"])


SYNC = {
    "chat": lambda text: said(gpt.chat.completions.create(**asked(text))),
    "chat streamed": lambda text: joined(gpt.chat.completions.create(**asked(text), stream=True)),
    "chat raw": lambda text: said(gpt.chat.completions.with_raw_response.create(**asked(text)).parse()),
    "azure": lambda text: said(azure.chat.completions.create(**asked(text))),
    "responses": lambda text: gpt.responses.create(model="gpt-4o-mini", input=text).output_text,
    "responses streamed": responses_streamed,
    "embeddings": lambda text: len(gpt.embeddings.create(model="text-embedding-3-small", input=text).data[0].embedding),
    "anthropic": lambda text: claude.messages.create(**asked(text, max_tokens=99)).content[0].text,
    "anthropic streamed": anthropic_streamed,
    "google tools": lambda text: google.chats.create(model="m", config={"tools": [weather]}).send_message(text).text,
    "google streamed": lambda text: "".join(
        chunk.text for chunk in google.models.generate_content_stream(model="m", contents=text)
    ),
    "bedrock": lambda text: bedrock.converse(**to_bedrock(text))["output"]["message"]["content"][0]["text"],
    "bedrock streamed": bedrock_streamed,
    "bedrock embeddings": bedrock_embeddings,
    "langgraph tools": lambda text: graph.invoke({"messages": [text]})["messages"][-1].text,
    "langgraph streamed tools": lambda text: "".join(
        chunk.text
        for chunk, _ in claude_graph.stream({"messages": [text]}, stream_mode="messages")
        if chunk.type != "tool"
    ),
    "litellm": lambda text: said(litellm.completion(**asked(text, "anthropic/claude-haiku-4-5"))),
    "litellm streamed": lambda text: joined(litellm.completion(**asked(text), stream=True)),
    "chat hurried": lambda text: said(
        gpt.with_options(timeout=HURRIED, max_retries=0).chat.completions.create(**asked(text))
    ),
    "bedrock hurried": lambda text: hurried_bedrock.converse(**to_bedrock(text))["output"]["message"]["content"][0][
        "text"
    ],
}


async def ask_later(text):
    match text:
        case "async chat streamed":
            return joined(await gathered(async_gpt.chat.completions.create(**asked(text), stream=True)))
        case "async anthropic":
            return (await async_claude.messages.create(**asked(text, max_tokens=99))).content[0].text
        case "async google":
            return (await google.aio.models.generate_content(model="m", contents=text)).text
        case "async google streamed":
            chunks = await gathered(google.aio.models.generate_content_stream(model="m", contents=text))
            return "".join(chunk.text for chunk in chunks)
        case "async langgraph tools":
            return (await graph.ainvoke({"messages": [text]}))["messages"][-1].text
        case "pydantic-ai tools":
            return (await typed.run(text)).output
        case "pydantic-ai streamed tools":
            async with typed_claude.run_stream(text) as run:
                return await run.get_output()
        case "agents tools":
            return (await agents.Runner.run(agent, text)).final_output
        case "agents streamed tools":
            run = agents.Runner.run_streamed(agent, text)
            async for _ in run.stream_events():
                pass
            return run.final_output
        case "async litellm":
            return said(await litellm.acompletion(**asked(text)))
        case "async litellm streamed":
            return joined(await gathered(litellm.acompletion(**asked(text, "anthropic/claude-haiku-4-5"), stream=True)))
        case "async litellm hurried":
            return said(await asyncio.wait_for(litellm.acompletion(**asked(text)), HURRIED))


async def answer(text):
    return {"said": await (asyncio.to_thread(SYNC[text], text) if text in SYNC else ask_later(text))}


async def answer_all(texts):
    return {text: await answer(text) for text in texts}


if __name__ == "__main__":
    print(json.dumps(asyncio.run(answer_all(sys.argv[1:]))))
