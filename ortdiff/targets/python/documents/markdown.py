"""Reads the Python of a Markdown file, such as a saved issue, and the release that it names."""

import re
from pathlib import Path

from packaging.version import Version

from ortdiff.builds.compatibility import OLDEST_RELEASE
from ortdiff.errors import InputError
from ortdiff.targets.flag_value import FlagValue
from ortdiff.targets.python.documents.document import Block, Document
from ortdiff.targets.python.documents.magics import as_python
from ortdiff.text_files import read_text

_PYTHON = re.compile(r"i?python\d?|py\d?|pycon", re.IGNORECASE)
_IMPORT = re.compile(r"^\W*(import|from) \w", re.MULTILINE)
_IMPORTS_ORT = re.compile(r"^\W*(import [\w ,.]*|from )onnxruntime\b", re.MULTILINE)
# A heading of ORT's issue form, or an item of its older template; then the first line with text.
_VERSION_FIELD = re.compile(
    r"^[-#*_ \t]*ONNX ?Runtime Version(?: or Commit ID)?(?: \(.*?\))?[*_:`\s]*(?!- )([^#\n]*)",
    re.IGNORECASE | re.MULTILINE,
)
_RELEASE = re.compile(r"(?<![\d.])1\.\d\d(?:\.\d+)?(?![\d]|\.\w)")


def read_markdown(path: Path, chosen: FlagValue) -> Document:
    text = read_text(path, "TARGET")
    blocks = _python_blocks(text)
    if not blocks:
        raise InputError(f"{path}: it has no Python block; put the code between ```python and ```")
    versions = _versions_named(text)
    if chosen.value:
        return Document([blocks[number - 1] for number in _numbers(chosen, len(blocks))], versions=versions)
    whole = [block for block in blocks if _is_python(block.code)] or blocks
    candidates = [block for block in blocks if _IMPORTS_ORT.search(block.code)] or whole
    # The text of a traceback may show an import too.
    candidates = [block for block in candidates if block in whole] or candidates
    numbers = [blocks.index(block) + 1 for block in candidates]
    if len(candidates) > 1:
        listed = ", ".join(f"{n} (line {block.line})" for n, block in zip(numbers, candidates, strict=True))
        raise InputError(
            f"{path}: it has several Python blocks: {listed}; choose one with --block {numbers[-1]}, "
            f"or run several in order with --block {numbers[0]},{numbers[1]}"
        )
    note = f"Python block {numbers[0]} of {len(blocks)} was run (line {candidates[0].line}); see --block."
    return Document(candidates, ((note,) if len(whole) > 1 else ()), versions)


def _python_blocks(text: str) -> list[Block]:
    from markdown_it import MarkdownIt  # slow to import

    blocks = []
    # Without HTML, so that a block just after <details> is found too.
    for token in MarkdownIt("commonmark", {"html": False}).parse(text):
        if token.type in ("fence", "code_block") and token.map:
            language = next(iter(re.findall(r"\w+", token.info)), None)
            code = _without_prompts(token.content)
            if _PYTHON.fullmatch(language) if language else _IMPORT.search(code) and _is_python(code):
                blocks.append(Block(token.map[0] + 1 + (token.type == "fence"), code))
    return blocks


def _without_prompts(code: str) -> str:
    """Of a pasted session, the lines that were typed."""
    if not code.lstrip().startswith(">>> "):
        return code
    return "\n".join(line[4:] if line.startswith((">>> ", "... ")) else "" for line in code.split("\n"))


def _is_python(code: str) -> bool:
    try:
        as_python(code)
    except SyntaxError:
        return False
    return True


def _numbers(given: FlagValue, count: int) -> list[int]:
    words = [word.strip() for text in given.texts for word in text.split(",")]
    if not set(words) <= {str(number) for number in range(1, count + 1)}:
        raise InputError(f"{given.place}: expected numbers from 1 to {count}, but got {','.join(words)!r}")
    return sorted(set(map(int, words)))


def _versions_named(text: str) -> tuple[str, ...]:
    field = _VERSION_FIELD.search(text.replace("\u00a0", " "))
    named = dict.fromkeys(_RELEASE.findall(field[1]) if field else ())
    return tuple(version for version in named if Version(version) >= OLDEST_RELEASE)
