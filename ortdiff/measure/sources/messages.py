"""The lines of the agents' protocol."""

import functools
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar, get_type_hints

import msgspec

from ortdiff.agents.protocol import Error, Reply
from ortdiff.model.verdict import Failure, Verdict

R = TypeVar("R")


def encode_request(
    request: Callable[..., Any], args: Sequence[object], keywords: Mapping[str, object]
) -> bytes:
    return json.dumps([request.__name__, args, keywords]).encode() + b"\n"


def decode_reply(line: bytes) -> Reply:
    """The probe passes on paths and ORT's messages as the bytes that they are."""
    return msgspec.convert(json.loads(line.decode(errors="replace")), Reply)


def value_of(reply: Reply, request: Callable[..., R]) -> R:
    value: R = msgspec.convert(reply.value, _return_type(request))
    return value


@functools.cache
def _return_type(request: Callable[..., Any]) -> Any:
    return get_type_hints(request)["return"]


def caught_failure(error: Error) -> Failure:
    return Failure(
        Verdict.ERROR, f"ORT said: {error.summary.strip().removesuffix('.')}.", error.traceback or None
    )


def thread_failure(error: Error) -> Failure:
    return Failure(Verdict.ERROR, f"A thread died of {error.summary.removesuffix('.')}.", error.traceback)
