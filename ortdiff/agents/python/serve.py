"""Answers ortdiff's requests, a line of JSON at a time."""

from __future__ import annotations

import _thread
import contextlib
import faulthandler
import json
import os
import sys
import threading
from typing import Any

from ..protocol import Reply
from .agent import PythonAgent
from .failures import describe_failure
from .heap import disable_huge_pages
from .script import ScriptEnded


def main(requests_handle: str, replies_handle: str, target: str) -> None:
    requests, replies = _open(requests_handle, "rb"), _open(replies_handle, "wb")
    disable_huge_pages()
    faulthandler.enable()  # a crash then prints the Python line that it happened on
    agent = PythonAgent()
    if target != "script":
        _serve(agent, requests, replies)
    # Not a threading.Thread, which the script would see among its own.
    _thread.start_new_thread(_serve, (agent, requests, replies))
    agent.scripts.get().run_on_this_thread()
    threading.Event().wait()


def _open(handle: str, mode: str) -> Any:
    descriptor = int(handle)
    if sys.platform == "win32":
        import msvcrt

        descriptor = msvcrt.open_osfhandle(descriptor, 0)
    os.set_inheritable(descriptor, False)
    return open(descriptor, mode)


def _serve(agent: PythonAgent, requests: Any, replies: Any) -> None:
    pid = os.getpid()
    try:
        for line in requests:
            name, args, keywords = json.loads(line)
            try:
                reply = Reply(pid, agent.seen, getattr(agent, name)(*args, **keywords), None, False)
            except ScriptEnded:
                reply = Reply(pid, agent.seen, None, None, True)
            except BaseException as error:  # sys.exit() in a scenario is its failure too
                reply = Reply(pid, agent.seen, None, describe_failure(error), False)
            if os.getpid() != pid:  # the scenario forked, and the copy came back here
                break
            for stream in (sys.stdout, sys.stderr):
                with contextlib.suppress(Exception):
                    stream.flush()
            replies.write(json.dumps(reply, default=vars).encode() + b"\n")
            replies.flush()
            del reply, args, keywords  # or they would be in the heap at the next checkpoint
    except OSError:  # the scenario closed our descriptors
        os._exit(1)
    os._exit(0)
