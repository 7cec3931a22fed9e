"""Sends each scenario's request with each HTTP library, and prints what came back. Arguments: an origin, scenarios."""

import asyncio
import contextlib
import hashlib
import http.client
import inspect
import json
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import aiohttp
import httpx
import httpx2
import requests
import urllib3

HEADERS = {"Authorization": "Bearer key"}


def with_httpx(module, url, body, timeout):
    with module.Client(timeout=timeout, verify=False, follow_redirects=True) as client:
        for _ in range(2):  # on one connection
            with client.stream("POST", url, content=body, headers=HEADERS) as reply:
                data = b"".join(reply.iter_bytes())
            assert reply.elapsed.total_seconds() > 0
            yield reply.status_code, reply.reason_phrase, reply.headers["content-type"], data


async def with_async_httpx(module, url, body, timeout):
    async with module.AsyncClient(timeout=timeout, verify=False, follow_redirects=True) as client:
        replies = [await client.post(url, content=body, headers=HEADERS) for _ in range(2)]
    return [(reply.status_code, reply.reason_phrase, reply.headers["content-type"], reply.content) for reply in replies]


async def with_aiohttp(url, body, timeout):
    async def post():
        async with session.post(url, data=body, headers=HEADERS) as reply:
            data = b"".join([piece async for piece in reply.content.iter_any()])
            return reply.status, reply.reason, reply.headers["content-type"], data

    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(sock_read=timeout)) as session:
        return [await post(), await post()]


def with_requests(url, body, timeout):
    with requests.Session() as session:
        for _ in range(2):
            reply = session.post(url, body, headers=HEADERS, timeout=(9, timeout), stream=True)
            yield reply.status_code, reply.reason, reply.headers["content-type"], b"".join(reply.iter_content(None))


def with_urllib3(url, body, timeout):
    with urllib3.PoolManager(retries=urllib3.Retry(read=False), timeout=timeout) as pool:
        for _ in range(2):
            reply = pool.request("POST", url, body=body, headers=HEADERS)
            yield reply.status, reply.reason, reply.headers["content-type"], reply.data


def with_urllib(url, body, timeout):
    for _ in range(2):
        with urllib.request.urlopen(urllib.request.Request(url, body, HEADERS), timeout=timeout) as reply:
            yield reply.status, reply.reason, reply.headers["content-type"], reply.read()


def with_http_client(url, body, timeout):
    _, _, place, path = url.split("/", 3)
    connection = http.client.HTTPConnection(place, timeout=timeout)
    try:
        for _ in range(2):
            connection.request("POST", f"/{path}", body, HEADERS)
            with contextlib.suppress(TypeError):
                connection.getresponse(buffering=True)  # as urllib3 1 does
            with connection.getresponse() as reply:
                yield reply.status, reply.reason, reply.headers["content-type"], reply.readline() + reply.read()
    finally:
        connection.close()


LIBRARIES = {
    "httpx": partial(with_httpx, httpx),
    "httpx2": partial(with_httpx, httpx2),
    "async httpx": partial(with_async_httpx, httpx),
    "async httpx2": partial(with_async_httpx, httpx2),
    "aiohttp": with_aiohttp,
    "requests": with_requests,
    "urllib3": with_urllib3,
    "urllib": with_urllib,
    "http.client": with_http_client,
}


def outcome(name):
    library, _, scenario = name.partition(": ")
    url = f"{sys.argv[1]}/v1/{'orders' if scenario == 'other path' else 'messages'}?beta=true"
    try:
        replies = LIBRARIES[library](url, name.encode(), 0.3 if "slow" in scenario else 30)
        replies = asyncio.run(replies) if inspect.iscoroutine(replies) else replies
        return [[*head, hashlib.sha256(data).hexdigest()] for *head, data in replies]
    except Exception as error:
        return type(error).__name__


names = [f"{library}: {scenario}" for library in LIBRARIES for scenario in sys.argv[2:]]
with ThreadPoolExecutor(9) as pool:
    print(json.dumps(dict(zip(names, pool.map(outcome, names), strict=True))))
