"""Reads the probe's stacks: who made a block or a handle, whose it is to release, and how."""

import linecache
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from ortdiff.agents.excerpts import beginning
from ortdiff.agents.names import is_allocating, is_allocator_library, short_name
from ortdiff.agents.protocol import AllocationSite, TracedStack
from ortdiff.results.advice import Frame, HandleSite, Owner

_LEAST_HANDLES = 0.001  # an iteration
_WRAPPER = re.compile(r"<?(Ort|ort|std|core|alloc|__gnu_cxx)::|_cgo_")
_OF_THE_LANGUAGE = re.compile(r"^/usr/|^/rustc/|^library/|/agents/native/")
_NOT_THE_USERS_FILE = re.compile(rf"{_OF_THE_LANGUAGE.pattern}|/\.cargo/|onnxruntime_[\w.]*$")
# For each handle that Java hands to its user: the methods that do, and what to close.
_JAVA = (
    ("OrtSessionOptions", r"SessionOptions\.<init>", "the SessionOptions"),
    ("OrtRunOptions", r"RunOptions\.<init>", "the RunOptions"),
    ("OrtSession", r"\.createSession", "the OrtSession"),
    ("OrtValue", r"\.create(Sparse)?Tensor|OrtSession\.run", "the OnnxTensor, or the Result of run()"),
    ("OrtValue", r"OnnxSequence\.getValue", "each OnnxMap or OnnxTensor that getValue() returns"),
)
_CURES = {
    "go": "call its Destroy()",
    "rust": "let it drop: look for mem::forget, Box::leak, or a collection that keeps it",
    "dotnet": "call its Dispose()",
}
_BINDINGS_FAULT = "use a release in which it calls {release}"


@dataclass(frozen=True)
class Stack:
    traced: TracedStack
    frames: Sequence[Frame]  # the innermost first
    packages: Mapping[str, str]  # the Maven artifact of each Java class that has one

    @property
    def callers(self) -> list[Frame]:
        return [frame for frame in self.frames if not is_allocator_library(frame.library)]

    @property
    def users_line(self) -> tuple[str | None, str | None]:
        """The place of the innermost line of the user's own code, and its text."""
        for frame in self.callers:
            if frame.file and frame.line and not _NOT_THE_USERS_FILE.search(frame.file):
                code = beginning(linecache.getline(frame.file, frame.line).strip(), 120)
                return f"{os.path.basename(frame.file)}:{frame.line}", code or None
        return None, None


def block_site(stack: Stack) -> AllocationSite:
    named = (frame for frame in stack.callers if not is_allocating(frame.function))
    frame = next(named, None) or next(iter(stack.callers), Frame("unknown", "+0x0"))
    files = (each.file for each in stack.callers if each.file and not _OF_THE_LANGUAGE.search(each.file))
    return AllocationSite(
        frame.library,
        short_name(frame.function),
        *stack.users_line,
        next(files, None),
        stack.traced.bytes,
        stack.traced.live,
    )


def handle_sites(
    few: Sequence[Stack], many: Sequence[Stack], steps: int, language: str | None
) -> tuple[HandleSite, ...]:
    """From a short and a long stretch, `steps` apart: what both leave alike cancels out."""
    counts: Counter[HandleSite] = Counter()
    for stacks, sign in ((many, 1), (few, -1)):
        for stack in stacks:
            counts[_site(stack, language)] += sign * stack.traced.live
    return tuple(
        replace(site, per_iteration=float(f"{count / steps:.3g}"))
        for site, count in counts.most_common()
        if count > 1 and count / steps >= _LEAST_HANDLES
    )


def _site(stack: Stack, language: str | None) -> HandleSite:
    kind, call = stack.traced.handle_type or "", stack.traced.call or ""
    release = f"Release{kind.removeprefix('Ort').removesuffix('V2')}"
    named = (frame for frame in stack.callers if not _WRAPPER.match(short_name(frame.function)))
    frame = next(named, None) or next(iter(stack.callers), Frame("unknown", ""))
    caller = frame.library + frame.function if frame.function.startswith("+") else short_name(frame.function)
    site = HandleSite(
        type=kind, call=call, per_iteration=0, caller=caller, place=stack.users_line[0], cure=""
    )
    of_binding = replace(site, owner=Owner.BINDING, cure=_BINDINGS_FAULT.format(release=release))
    if stack.traced.java_methods:
        return _in_java(stack.traced.java_methods, stack.packages, site, of_binding)
    if language == "javascript":  # where a session is the only handle that has a method to release it
        cure = "await session.release()"
        return replace(site, owner=Owner.USER, cure=cure) if kind == "OrtSession" else of_binding
    if "onnxruntime" in frame.library:
        return replace(site, cure=f"{frame.library} must call {release}")
    # The binding is compiled into the program, and may have made it for itself, unless it is a session.
    if language in _CURES:
        return replace(site, cure=_CURES[language], owner=Owner.USER if kind == "OrtSession" else None)
    wrapper = f", or let an Ort::{kind.removeprefix('Ort')} own it" if language != "c" else ""
    return replace(site, owner=Owner.USER, cure=f"call {release} on it{wrapper}")


def _in_java(
    signatures: Sequence[str], packages: Mapping[str, str], site: HandleSite, of_binding: HandleSite
) -> HandleSite:
    methods = [each.removeprefix("L").replace("/", ".").replace(";", ".") for each in signatures]
    inside = next(
        (i for i, name in enumerate(methods) if not name.startswith("ai.onnxruntime.")), len(methods)
    )
    entry = methods[max(inside - 1, 0)]
    closable = next(
        (what for kind, made_by, what in _JAVA if kind == site.type and re.search(made_by, entry)), None
    )
    # Of the values that run() makes, only its outputs reach the caller.
    if closable is None or (entry.endswith(".run") and site.call != "Run"):
        return replace(of_binding, caller=entry)
    site = replace(site, caller=methods[min(inside, len(methods) - 1)])
    package = packages.get(site.caller.rpartition(".")[0])
    if (
        package and site.type != "OrtSession"
    ):  # it may have wrapped the handle in something for its user to close
        return replace(site, cure=f"close what {package} gave you, or else it must close {closable}")
    return replace(site, owner=Owner.USER, cure=f"call close() on {closable}, as try-with-resources does")
