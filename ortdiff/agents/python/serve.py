"""Answers ortdiff's requests, a line of JSON at a time."""

from __future__ import annotations

import _thread
import contextlib
import faulthandler
import json
import os
import signal
import sys
from typing import Any

from ..protocol import Reply
from .agent import PythonAgent
from .failures import describe_failure
from .heap import disable_huge_pages
from .leaving import interrupt_endless_wait
from .script import Script, ScriptEnded


def main(requests_handle: str, replies_handle: str, target: str) -> None:
    requests, replies = _open(requests_handle, "rb"), _open(replies_handle, "wb")
    disable_huge_pages()
    faulthandler.enable()  # a crash then prints the Python line that it happened on
    agent = PythonAgent()
    if sys.platform == "win32":  # where ortdiff can only send Ctrl-Break
        signal.signal(signal.SIGBREAK, signal.default_int_handler)
    if target == "script":
        # Not a threading.Thread, which the script would see among its own.
        _thread.start_new_thread(_serve_script, (agent, requests, replies, _thread.get_ident()))
        if script := agent.scripts.get():
            script.run_on_this_thread()
        return
    try:
        _serve(agent, requests, replies)
    finally:
        if agent.target:
            agent.target.teardown()
        _thread.start_new_thread(interrupt_endless_wait, (_thread.get_ident(), None))


def _serve_script(agent: PythonAgent, requests: Any, replies: Any, main_thread: int) -> None:
    _serve(agent, requests, replies)
    if isinstance(script := agent.target, Script):
        script.let_go()
        script.failed.wait()
        interrupt_endless_wait(main_thread, lambda: script.iterations)
    agent.scripts.put(None)


def _open(handle: str, mode: str) -> Any:
    descriptor = int(handle)
    if sys.platform == "win32":
        import msvcrt

        descriptor = msvcrt.open_osfhandle(descriptor, 0)
    os.set_inheritable(descriptor, False)
    return open(descriptor, mode)


def _serve(agent: PythonAgent, requests: Any, replies: Any) -> None:
    pid = os.getpid()
    with contextlib.suppress(OSError):  # the target closed our descriptors
        for line in requests:
            name, args, keywords = json.loads(line)
            try:
                reply = Reply(pid, agent.seen, getattr(agent, name)(*args, **keywords), None, False)
            except ScriptEnded:
                reply = Reply(pid, agent.seen, None, None, True)
            except BaseException as error:  # sys.exit() in a scenario is its failure too
                reply = Reply(pid, agent.seen, None, describe_failure(error), False)
            if os.getpid() != pid:  # the scenario forked, and the copy came back here
                os._exit(0)
            for stream in (sys.stdout, sys.stderr):
                with contextlib.suppress(Exception):
                    stream.flush()
            replies.write(json.dumps(reply, default=vars).encode() + b"\n")
            replies.flush()
            del reply, args, keywords  # or they would be in the heap at the next checkpoint
