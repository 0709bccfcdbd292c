"""Tells which language a command is written in."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath

BY_SUFFIX = {
    ".c": "c",
    ".cc": "cpp",
    ".cpp": "cpp",
    ".cxx": "cpp",
    ".java": "java",
    ".jar": "java",
    ".js": "javascript",
    ".mjs": "javascript",
    ".cjs": "javascript",
    ".go": "go",
    ".rs": "rust",
    ".cs": "csharp",
    ".csproj": "csharp",
    ".py": "python",
}
_BY_PROGRAM = {
    "python": r"\{python\}|python[\d.]*|gunicorn|uvicorn|hypercorn|flask|fastapi|celery|pytest",
    "javascript": r"node|nodejs|npm|npx|yarn|pnpm|tsx|ts-node",
    "java": r"java|javac|mvnw?|gradlew?",
    "cpp": r"(c|g|clang)\+\+(-[\d.]+)?",
    "c": r"(cc|gcc|clang)(-[\d.]+)?",
    "go": r"go",
    "rust": r"cargo|rustc",
    "csharp": r"dotnet",
}
_BY_PROJECT_FILE = {
    "package.json": "javascript",
    "pom.xml": "java",
    "build.gradle*": "java",
    "go.mod": "go",
    "Cargo.toml": "rust",
    "*.csproj": "csharp",
    "CMakeLists.txt": "cpp",
    "pyproject.toml": "python",
    "requirements.txt": "python",
}


def language_of(words: Sequence[str], prepare: Sequence[Sequence[str]], folder: Path) -> str | None:
    """The program tells best, then the steps that build it (the last first), then the project's files."""
    for step in (words, *reversed(prepare)):
        if language := language_named_in(step):
            return language
    if any(word.endswith(".py") for word in words):
        return "python"
    found = {language for name, language in _BY_PROJECT_FILE.items() if any(folder.glob(name))}
    return found.pop() if len(found) == 1 else None


def language_named_in(step: Sequence[str]) -> str | None:
    """By its program, or by the first well-known one that a shell or a wrapper is told to start."""
    return next(_named_in(step), None)


def _named_in(step: Sequence[str]) -> Iterator[str]:
    is_wrapped = PurePath(step[0]).stem in ("sh", "bash", "env", "nice", "taskset", "numactl", "stdbuf")
    for word in " ".join(step).split() if is_wrapped else step[:1]:
        path = PurePath(word)
        name = re.sub(r"\.(exe|cmd|bat)$", "", path.name.lower())
        yield from (language for language, names in _BY_PROGRAM.items() if re.fullmatch(names, name))
        if path.suffix.lower() in BY_SUFFIX:
            yield BY_SUFFIX[path.suffix.lower()]
