"""A service that calls itself once for each scenario, as a call with that name, and prints what each returned.

Every request to the model is served, so none needs a provider. It runs on every Python that the tap does.
"""

import asyncio
import concurrent.futures as futures
import http.client
import json
import multiprocessing
import multiprocessing.pool
import queue
import signal
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SCENARIOS = {}


def scenario(function):
    SCENARIOS[function.__name__] = function
    return function


def send(label):
    connection = http.client.HTTPConnection("127.0.0.1", 9)
    connection.connect = None  # it fails at once if the tap lets it through
    connection.request("POST", "/v1/messages", label.encode())
    return connection.getresponse()


def ask(label):
    return send(label).read().decode()


def in_thread(function, *arguments):
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


# Which call a request belongs to.

POOL = futures.ThreadPoolExecutor(1)
CHILD = [sys.executable, __file__]


@scenario
def thread(name):
    in_thread(lambda: in_thread(ask, name).join()).join()


@scenario
def task(name):
    async def inner():
        await asyncio.gather(asyncio.to_thread(ask, name), asyncio.get_running_loop().run_in_executor(POOL, ask, name))

    asyncio.run(inner())


@scenario
def pool(name):
    POOL.submit(ask, label=name).result()
    list(POOL.map(ask, [name]))


@scenario
def pool_thread(name):
    with futures.ThreadPoolExecutor(1, initializer=ask, initargs=[name]) as own:
        own.submit(int).result()


@scenario
def thread_pool(name):
    with multiprocessing.pool.ThreadPool(1) as own:
        own.map(ask, [name]), own.apply(ask, [name]), list(own.imap(func=ask, iterable=[name]))


@scenario
def forked_pool(name):
    with futures.ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as own:
        ask(name), own.submit(ask, name).result()


@scenario
def spawned(name):
    child = multiprocessing.get_context("spawn").Process(target=ask, args=[name])
    child.start()
    child.join()


@scenario
def child(name):
    subprocess.run([*CHILD, name], input=b"", check=True)


@scenario
def lasting_child(name):
    subprocess.Popen([*CHILD, name], stdin=subprocess.PIPE).communicate()


WORK = queue.Queue()


@scenario
def consumer(name):
    def consume():
        while True:
            ask(WORK.get())
            WORK.task_done()

    in_thread(consume)
    WORK.put(name)
    WORK.join()


@scenario
def others_consumer(name):
    WORK.put(name)
    WORK.join()


@scenario
def no_header(name):
    ask(name)


# Deadlines.


@scenario
def limit_wait_for(name):
    async def inner():
        await asyncio.wait_for(asyncio.to_thread(ask, name), 5)

    asyncio.run(inner())


@scenario
def limit_timer(name):
    timer = threading.Timer(5, print)
    timer.start()
    time.sleep(0.05)
    ask(name)
    timer.cancel()


@scenario
def limit_alarm(name):
    signal.alarm(5)
    ask(name)
    signal.alarm(0)


@scenario
def no_limit(name):
    async def inner():
        await asyncio.wait_for(asyncio.sleep(0.001), 5)
        beat = asyncio.ensure_future(asyncio.sleep(5))
        await asyncio.to_thread(ask, name)
        beat.cancel()

    in_thread(threading.Event().wait, 5)
    asyncio.run(inner())


# The runner says that each of these replies took 0.4 s, or a minute.


def gives_up(wait):
    try:
        wait()
    except (futures.TimeoutError, asyncio.TimeoutError, queue.Empty, subprocess.TimeoutExpired):  # noqa: UP041
        return True
    return False


@scenario
def slow_steps(name):
    return gives_up(lambda: futures.ThreadPoolExecutor().submit(lambda: (ask(name), ask(name))).result(0.6))


@scenario
def slow_async_steps(name):
    async def steps():
        for _ in range(2):
            await asyncio.to_thread(ask, name)

    return gives_up(lambda: asyncio.run(asyncio.wait_for(steps(), 0.6)))


@scenario
def slow_before_the_wait(name):
    results = queue.Queue()
    in_thread(lambda: results.put(ask(name)))
    time.sleep(0.05)
    return gives_up(lambda: results.get(timeout=0.05))


@scenario
def streamed_in_time(name):
    """The whole takes 20 s, and its first event none."""
    events = queue.Queue()
    in_thread(lambda: events.put(send(name).readline()))
    time.sleep(0.05)
    return gives_up(lambda: events.get(timeout=10))


@scenario
def slow_child(name):
    return gives_up(lambda: subprocess.run([*CHILD, name], timeout=0.39))


@scenario
def slow_side_by_side(name):
    jobs = [futures.ThreadPoolExecutor().submit(ask, name) for _ in range(12)]
    return bool(futures.wait(jobs, 4).not_done)


@scenario
def minute_of_an_hour(name):
    return gives_up(lambda: futures.ThreadPoolExecutor().submit(ask, name).result(3600))


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        body = json.dumps(SCENARIOS[self.path[1:]](self.path[1:])).encode()
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))


def call_all(names):
    connection = http.client.HTTPConnection(*server.server_address)
    for name in names:
        connection.request("GET", f"/{name}", headers={} if name == "no_header" else {"X-Evalveto-Call": name})
        returned[name] = json.load(connection.getresponse())


if __name__ == "__main__" and sys.argv[1:]:
    ask(sys.argv[1])
elif __name__ == "__main__":
    ask("start")
    server, returned = ThreadingHTTPServer(("127.0.0.1", 0), Handler), {}
    in_thread(server.serve_forever)
    slow = [name for name in SCENARIOS if name.startswith(("slow", "minute"))]
    call_all(name for name in SCENARIOS if name not in slow)
    for caller in [in_thread(call_all, [name]) for name in slow]:
        caller.join()
    print(json.dumps(returned))
