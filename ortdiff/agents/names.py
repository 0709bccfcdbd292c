"""Tells the frames of a native stack that say who allocated from those of the allocator itself."""

import re

_RUNTIME = re.compile(
    r"(libc|libstdc\+\+|libc\+\+|libgcc_s|ld-linux|_memray|libortdiff_probe|libsystem_)[\w-]*[.-]"
)
_ALLOCATING = re.compile(
    r"operator new|(void\*? |[\w:<>&*, ]+ )?(std|__gnu_cxx|absl)::"
    r"|_?Py(Mem|Object)_\w*(alloc|New)|\w*alloc$|ffi_|for_cpp$|_Zn[wa]m"
)


def is_allocator_library(name: str) -> bool:
    return bool(_RUNTIME.match(name))


def is_allocating(function: str) -> bool:
    return bool(_ALLOCATING.match(function))


def short_name(name: str) -> str:
    """Without its return type, its parameters and its template arguments."""
    name = name.replace("(anonymous namespace)::", "")
    for _ in range(8):
        name = re.sub(r"<[^<>]*>", "", name)
    return name.partition("(")[0].rpartition(" ")[2] or name
