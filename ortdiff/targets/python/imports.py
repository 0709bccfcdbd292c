"""Finds what a script imports, and which of that is well enough known to install without being asked."""

import ast
import contextlib
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from ortdiff.builds.requirements import Extra
from ortdiff.targets.python.documents.magics import parse
from ortdiff.targets.target import Import
from ortdiff.text_files import decoded

# By module. A package need not have its module's name, and a guess may be a stranger's, so nothing else is
# ever installed. Nor are frameworks of several gigabytes, such as torch.
WELL_KNOWN = {
    "cv2": "opencv-python-headless",
    "google.protobuf": "protobuf",
    "huggingface_hub": "huggingface-hub",
    "IPython": "ipython",
    "matplotlib": "matplotlib",
    "memory_profiler": "memory-profiler",
    "onnx": "onnx",
    "packaging": "packaging",
    "pandas": "pandas",
    "PIL": "pillow",
    "psutil": "psutil",
    "pympler": "pympler",
    "pynvml": "nvidia-ml-py",
    "requests": "requests",
    "scipy": "scipy",
    "skimage": "scikit-image",
    "skl2onnx": "skl2onnx",
    "sklearn": "scikit-learn",
    "soundfile": "soundfile",
    "tokenizers": "tokenizers",
    "tqdm": "tqdm",
    "tqdm.notebook": "ipywidgets",
    "transformers": "transformers",
    "yaml": "pyyaml",
}
# Other packages that install the same module, and would be overwritten.
_RIVALS = {"cv2": "opencv-.*", "onnx": "onnx-weekly", "PIL": "pillow-simd", "pynvml": "nvidia-ml-py3"}
_ALWAYS_THERE = {"numpy", "onnxruntime", *sys.stdlib_module_names}
_CATCH_A_MISSING_MODULE = {"ImportError", "ModuleNotFoundError", "Exception", "BaseException"}


def imports_of(trees: Iterable[ast.Module], home: Path) -> tuple[Import, ...]:
    """Of a script in the folder `home`, and of its own modules there. Optional ones are left out."""
    found: dict[str, Import] = {}
    unread, seen = list(trees), set[Path]()
    while unread:
        for name in _needed_in(unread.pop(0)):
            top = name.partition(".")[0]
            own = _own_files(top, home)
            for path in sorted(set(own) - seen):
                seen.add(path)
                with contextlib.suppress(OSError, SyntaxError):
                    unread.append(parse(decoded(path.read_bytes())))
            if not own and top not in _ALWAYS_THERE:
                known = [each for each in WELL_KNOWN if f"{name}.".startswith(f"{each}.")]
                found |= {each: Import(each, WELL_KNOWN.get(each)) for each in known or [top]}
    return tuple(found.values())


def packages_for(imports: Iterable[Import], asked: Sequence[Extra]) -> list[Extra]:
    """The well-known packages that the user has not asked for already, in some version or flavour."""
    names = [extra.name for extra in asked if not extra.is_constraint]
    return [
        Extra(each.package)
        for each in imports
        if each.package
        and not any(
            name == each.package or re.fullmatch(_RIVALS.get(each.module, "-"), name) for name in names
        )
    ]


def is_well_known(extra: Extra) -> bool:
    return "://" not in extra.requirement and extra.name in WELL_KNOWN.values()


def _own_files(module: str, home: Path) -> list[Path]:
    if (home / f"{module}.py").is_file():
        return [home / f"{module}.py"]
    # A folder with no __init__.py gives way to an installed package, as a folder of models named onnx does.
    is_package = (home / module / "__init__.py").is_file() or module not in {*WELL_KNOWN, *_ALWAYS_THERE}
    return list(home.glob(f"{module}/**/*.py")) if is_package else []


def _needed_in(node: ast.AST) -> Iterator[str]:
    children: Iterable[ast.AST] = ast.iter_child_nodes(node)
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom) and not node.level:
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    elif isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING"):
        children = node.orelse
    elif isinstance(node, ast.Try) and any(map(_goes_on_without, node.handlers)):
        # A try around the script's whole work is no fallback for its imports.
        is_a_trial = isinstance(node.body[0], ast.Import | ast.ImportFrom) and len(node.body) < 4
        children = [*node.handlers, *node.finalbody] if is_a_trial else children
    for child in children:
        if not isinstance(child, ast.expr):
            yield from _needed_in(child)


def _goes_on_without(handler: ast.ExceptHandler) -> bool:
    caught = set(re.findall(r"\w+", ast.unparse(handler.type))) if handler.type else _CATCH_A_MISSING_MODULE
    gives_up = re.search(r"\braise\b|\bexit\(|\bpip\b", ast.unparse(handler))
    return bool(caught & _CATCH_A_MISSING_MODULE) and not gives_up
