"""A real graph, behind a stand-in for the LangGraph server's `runs/stream`."""

import json

from fastapi import FastAPI
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from sse_starlette import EventSourceResponse

app, llm = FastAPI(), ChatOpenAI(model="m")


async def classify(state):
    await llm.ainvoke("Which team?")  # its tokens are streamed too, and are no part of the answer


async def answer(state):
    return {"messages": [await llm.ainvoke(state["messages"])]}


builder = StateGraph(MessagesState).add_sequence([classify, answer]).add_edge(START, "classify")
graph = builder.compile(InMemorySaver())


@app.post("/{side}/threads/{thread}/runs/stream")
async def stream(thread: str, body: dict):
    async def events():
        yield {"event": "metadata", "data": json.dumps({"run_id": thread, "attempt": 1})}
        modes = [mode.removesuffix("-tuple") for mode in body["stream_mode"]]
        async for mode, data in graph.astream(
            body["input"], {"configurable": {"thread_id": thread}}, stream_mode=modes
        ):
            yield {"event": mode, "data": json.dumps(data, default=lambda message: message.model_dump())}

    return EventSourceResponse(events())
