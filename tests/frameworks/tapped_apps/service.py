"""One service for each server. It sends the model the call's id that it was sent, from wherever a handler may work."""

import asyncio
import os
import sys

import aiohttp.web
import anyio
import fastapi
import flask
import httpx
from sse_starlette import EventSourceResponse

MODEL = os.environ["OPENAI_BASE_URL"] + "/messages"
client, async_client = httpx.Client(), httpx.AsyncClient()


def ask(text):
    return client.post(MODEL, content=text).text


async def ask_later(text):
    return (await async_client.post(MODEL, content=text)).text


asgi, wsgi = fastapi.FastAPI(), flask.Flask(__name__)


@asgi.middleware("http")
async def in_another_task(request, call_next):
    return await call_next(request)


@asgi.get("/plain")
def plain(text):
    return ask(text)


@asgi.get("/stream")
async def stream(text):
    async def events():
        yield await ask_later(text)

    return EventSourceResponse(events())


@asgi.get("/deadline")
async def deadline(text):
    with anyio.fail_after(20):
        return await ask_later(text)


@wsgi.get("/plain")
def wsgi_plain():
    return ask(flask.request.args["text"])


@wsgi.get("/stream")
def wsgi_stream():
    return map(ask, [flask.request.args["text"]])


async def handle(request):
    async with asyncio.timeout(20 if request.path == "/deadline" else None):
        return aiohttp.web.Response(text=await ask_later(request.query["text"]))


ask("start")
if __name__ == "__main__":
    web = aiohttp.web.Application()
    web.router.add_get("/{any}", handle)
    aiohttp.web.run_app(web, host="127.0.0.1", port=int(sys.argv[1]))
