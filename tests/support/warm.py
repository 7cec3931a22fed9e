"""Starts evalveto as a fork of a process that has already imported it, since imports are most of a small run.

The fork is a real process with its own arguments, variables, folder and pipes. What it can't show is a fault in the
order of imports, so with EVALVETO_TEST_COLD=1 every run starts a new interpreter.
"""

import atexit
import contextlib
import functools
import gc
import importlib
import json
import os
import runpy
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

LIBRARIES = ["aiohttp", "github", "httpcore", "httpx", "jsonschema", "markdown_it", "rich.console", "rich.progress"]
LIBRARIES += ["cryptography.hazmat.primitives.ciphers.aead", "phonenumbers", "sqlite3"]
# These run in an app's process, where importing them may act.
NOT_PRELOADED = ("__main__", "worker", "taps")


def _read_at_start(env):
    return {name: value for name, value in env.items() if name.startswith(("PYTHON", "LANG", "LC_", "TZ"))}


_ENV = dict(os.environ)


@functools.cache
def _server():
    ours, theirs = socket.socketpair()
    pipe = subprocess.PIPE  # a fork's `sys.stdout` remembers what kind of file it began as
    with theirs:
        server = subprocess.Popen([sys.executable, "-P", __file__], stdin=theirs, stdout=pipe, stderr=pipe, env=_ENV)
    atexit.register(server.communicate)
    atexit.register(ours.close)
    return ours


def run(command, cwd, env, stdin=b""):
    """As `subprocess.run` with captured output, for `python OPTION -m MODULE ...` or `python OPTION FILE`."""
    if _ENV.get("EVALVETO_TEST_COLD") or _read_at_start(env) != _read_at_start(_ENV):
        return subprocess.run(command, cwd=cwd, env=env, input=stdin, capture_output=True)
    ours, theirs = socket.socketpair()
    (their_in, our_in), (our_out, their_out), (our_err, their_err) = (os.pipe() for _ in range(3))
    handed = [theirs.detach(), their_in, their_out, their_err]
    socket.send_fds(_server(), [b"."], handed)
    for descriptor in handed:
        os.close(descriptor)
    with ours, ours.makefile("rw") as channel, ThreadPoolExecutor() as pool:
        print(json.dumps([command[2:], cwd, env], default=str), file=channel, flush=True)
        pid = int(channel.readline())
        try:
            pool.submit(_write, our_in, stdin)
            out, err = pool.map(_read, [our_out, our_err])
            return subprocess.CompletedProcess(command, int(channel.readline()), out, err)
        except BaseException:  # such as the test's time-out
            os.kill(pid, signal.SIGKILL)
            raise


def _write(pipe, content):
    with os.fdopen(pipe, "wb") as file:
        file.write(content)


def _read(pipe):
    with os.fdopen(pipe, "rb") as file:
        return file.read()


def _preload():
    sys.dont_write_bytecode = False  # or each session would compile everything again
    package = importlib.import_module("evalveto").__path__[0]
    names = [
        os.path.relpath(f"{folder}/{file[:-3]}", f"{package}/..").removesuffix("/__init__").replace("/", ".")
        for folder, _, files in os.walk(package)
        for file in files
        if file.endswith(".py")
    ]
    for name in LIBRARIES + sorted(names):
        if not set(name.split(".")) & set(NOT_PRELOADED):
            with contextlib.suppress(Exception):  # a run that needs it will fail, and say why
                importlib.import_module(name)
    with contextlib.suppress(Exception):
        sys.modules["evalveto.metrics.prices"].load_prices()
    gc.freeze()


def _serve():
    """Returns in each fork, with its arguments. A fork in between waits for it, and reports how it ended."""
    requests = socket.socket(fileno=0)
    while descriptors := socket.recv_fds(requests, 1, 4)[1]:
        if os.fork() == 0:
            break
        for descriptor in descriptors:
            os.close(descriptor)
        with contextlib.suppress(ChildProcessError):
            os.waitpid(-1, os.WNOHANG)
    else:
        with contextlib.suppress(ChildProcessError):
            while os.wait():
                pass
        sys.exit()
    requests.detach()
    with socket.socket(fileno=descriptors[0]) as control, control.makefile("rw") as channel:
        arguments, cwd, env = json.loads(channel.readline())
        if pid := os.fork():
            try:
                print(pid, file=channel, flush=True)
                print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), file=channel, flush=True)
            finally:
                os._exit(0)
    for number, descriptor in enumerate(descriptors[1:]):
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    return arguments


def _leave(status):
    """Taking all the modules apart would cost as much as a small run."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status[0])


if __name__ == "__main__":
    status = [0]
    atexit.register(_leave, status)  # the first to be registered runs last
    _preload()
    sys.argv = _serve()
    try:
        if sys.argv[0] == "-m":
            runpy.run_module(sys.argv.pop(1), run_name="__main__", alter_sys=True)
        else:
            runpy.run_path(sys.argv[0], run_name="__main__")
    except BaseException as ending:
        status[0] = ending.code or 0 if isinstance(ending, SystemExit) else 1
        raise
