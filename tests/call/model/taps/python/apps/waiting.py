"""Gives up on a runner that doesn't answer, reads streams that wait for their reader, and uses a mock transport."""

import asyncio
import sys

import aiohttp
import httpx
import requests

URL = f"{sys.argv[1]}/v1/messages"


async def main():
    async with httpx.AsyncClient() as client, aiohttp.ClientSession() as session:
        for post in (lambda body: client.post(URL, content=body), lambda body: session.post(URL, data=body)):
            try:
                await asyncio.wait_for(post(b"unanswered"), 0.1)
            except TimeoutError:
                print("gave up")
        async with client.stream("POST", URL, content=b"stream") as reply:
            async for piece in reply.aiter_bytes():
                show(piece)
        async with session.post(URL, data=b"stream") as reply:
            async for piece in reply.content.iter_any():
                show(piece)


def show(piece):
    print(piece.decode())
    requests.get(URL)  # lets the provider go on


asyncio.run(main())
for piece in requests.post(URL, b"stream", stream=True).iter_content(None):
    show(piece)
print(httpx.Client(transport=httpx.MockTransport(lambda _: httpx.Response(200, text="mock"))).post(URL).text)
