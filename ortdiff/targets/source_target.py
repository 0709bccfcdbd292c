"""Turns a source file in C, C++, Java or JavaScript into the command that runs it."""

import os
import re
from pathlib import Path

from ortdiff.errors import InputError
from ortdiff.results.build import Binding
from ortdiff.targets.command_target import as_target, check_placeholders, with_flags
from ortdiff.targets.flag_value import Flags, FlagValue
from ortdiff.targets.java.names import names_in
from ortdiff.targets.language import BY_SUFFIX
from ortdiff.targets.projects import project_of_source
from ortdiff.targets.target import CLASS_PATH, PROGRAM, Command, Target
from ortdiff.text_files import decoded, read_at_most
from ortdiff.units import MIB

SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".java", ".js", ".mjs", ".cjs")
_MOST_SOURCE_BYTES = 256 * MIB  # a model may be in it, as an array
_BINDINGS = {"java": Binding.JAVA, "javascript": Binding.NODE}


def source_target(path: Path, given: FlagValue, flags: Flags) -> Target:
    content, arguments = _read(path), flags["arguments"]
    check_placeholders(arguments.texts, arguments.place)
    language = BY_SUFFIX[path.suffix.lower()]
    if path.suffix == ".C" and re.search(rb"\b(Ort|std)::|onnxruntime_cxx_api", content):
        language = "cpp"  # to compilers this suffix means C++, and on Windows it means C
    source, binding = path.resolve(), _BINDINGS.get(language)
    project = project_of_source(source, binding) if binding else None
    words: tuple[str, ...] = (PROGRAM,)
    if binding is Binding.NODE:
        words = ("node", PROGRAM)
    elif binding is Binding.JAVA:
        main_class = names_in(decoded(content), path.stem).main_class
        if main_class is None:
            raise InputError(f"{path}: it has no main method, so there is nothing to run")
        words = ("java", "-cp", CLASS_PATH, main_class)
    command = Command(
        words=(*words, *arguments.texts),
        language=language,
        binding=binding,
        source=str(source),
        project=str(project) if project else None,
    )
    return as_target(path.stem, with_flags(command, flags), Path(os.path.abspath(given.base)))


def _read(path: Path) -> bytes:
    try:
        content = read_at_most(path, _MOST_SOURCE_BYTES)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if b"\0" in content[:8]:  # which no compiler reads
        raise InputError(f"{path}: it is saved as UTF-16; save it as UTF-8")
    if not content.strip():
        raise InputError(f"{path}: it is empty")
    return content
