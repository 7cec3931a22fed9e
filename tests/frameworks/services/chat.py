"""Chat services as teams write them with FastAPI, with their sessions in memory."""

import asyncio
import json
import uuid
from collections import defaultdict
from pathlib import Path

from fastapi import FastAPI
from fastapi.responses import StreamingResponse
from openai import AsyncOpenAI
from pydantic import BaseModel
from sse_starlette import EventSourceResponse

app, client = FastAPI(), AsyncOpenAI()
sessions = defaultdict(list)
KEPT = int(Path("kept.txt").read_text())  # how many messages the model is shown


class Ask(BaseModel):
    message: str
    session_id: str = ""
    conversation_id: str | None = None


async def tokens(session, message):
    history, said = sessions[session], ""
    history.append({"role": "user", "content": message})
    async for chunk in await client.chat.completions.create(model="m", messages=history[-KEPT:], stream=True):
        if chunk.choices and (token := chunk.choices[0].delta.content):
            said += token
            yield token
    await asyncio.sleep(0.1)
    if message == "break":
        raise RuntimeError("after the headers have gone")
    history.append({"role": "assistant", "content": said})


@app.post("/chat")
async def chat(ask: Ask):
    async def events():
        async for token in tokens(ask.session_id, ask.message):
            yield {"data": json.dumps({"delta": token})}
        yield {"event": "done", "data": ""}

    return EventSourceResponse(events())


@app.post("/conversations")
async def conversations(ask: Ask):
    name = ask.conversation_id or str(uuid.uuid4())

    async def lines():
        yield json.dumps({"conversation_id": name}) + "\n"
        async for token in tokens(name, ask.message):
            yield json.dumps({"token": token}) + "\n"

    return StreamingResponse(lines(), media_type="application/x-ndjson")


@app.post("/text")
async def text(ask: Ask):
    return StreamingResponse(tokens(ask.session_id, ask.message))
