"""Builds the simulated CUDA device for one build of ORT, under the names of NVIDIA's libraries."""

import re
from pathlib import Path

from ortdiff.builds.cuda import PROVIDER_MARKS, cuda_generation, provider_library, stack_for
from ortdiff.builds.environments.import_check import Contents
from ortdiff.builds.probe import SOURCES as PROBE_SOURCES
from ortdiff.builds.probe import compile_library
from ortdiff.builds.recipe import BuildError
from ortdiff.results.verdict import Verdict
from ortdiff.storage import cache_dir, held, short_hash
from ortdiff.system.processes.supervisor import Supervisor

SOURCES = PROBE_SOURCES.with_name("cuda_sim")
_DRIVER = "libcuda.so.1"
_OF_NVIDIA = r"(?:__)?(?:cu|cuda|cublas|cudnn|cufft|curand|cusparse|nvrtc)[A-Z]\w+"


def provide_simulator(build: Contents, supervisor: Supervisor) -> Path:
    """Returns a folder for the library path. Raises BuildError."""
    provider = provider_library(build.library)
    if provider is None:
        raise BuildError("This build has no CUDA provider to simulate a device for.", Verdict.UNAVAILABLE)
    sources = b"".join(
        path.read_bytes() for path in (*sorted(SOURCES.iterdir()), PROBE_SOURCES / "cuda_calls.h")
    )
    key = short_hash(
        sources + repr((str(provider), provider.stat().st_size, provider.stat().st_mtime_ns)).encode()
    )
    folder = cache_dir("probe") / f"cuda-sim-{key}"
    with held(f"cuda-sim-{key}.lock", supervisor.check):
        if not (folder / _DRIVER).is_file():
            _build(folder, provider, build.version, supervisor)
    return folder


def _build(folder: Path, provider: Path, version: str, supervisor: Supervisor) -> None:
    """One file has every name. Each function that it does not model gets a stub that says so."""
    cuda = cuda_generation(provider, PROVIDER_MARKS) or stack_for(version).cuda
    functions, needed = _wanted_by(provider)
    names = needed | {
        f"libcudart.so.{'11.0' if cuda == 11 else cuda}",
        *(f"lib{name}.so.{cuda}" for name in ("cublas", "cublasLt", "nvrtc")),
        *(f"libcufft.so.{cuda - 1}", "libcurand.so.10", "libcudnn.so.8", "libcudnn.so.9"),
    }
    folder.mkdir(exist_ok=True)
    stubs, versions = folder / "unmodelled.c", folder / "versions"
    stub = 'EXPORT __attribute__((weak)) int {0}(void) {{ return unmodelled("{0}"); }}\n'
    stubs.write_text('#include "sim.h"\n' + "".join(map(stub.format, sorted(functions))))
    # ORT asks for each symbol by a version, which is its library's name. One without any will do.
    versions.write_text("".join(f"{name} {{}};\n" for name in sorted(names)))
    for name in names - {_DRIVER}:
        (folder / name).unlink(missing_ok=True)
        (folder / name).symlink_to(_DRIVER)
    flags = [f"-DGENERATION={cuda}", f"-I{SOURCES}", f"-Wl,--version-script={versions},-z,nodelete"]
    if not isinstance(
        compile_library([*SOURCES.glob("*.c"), stubs], flags, folder / _DRIVER, supervisor), Path
    ):
        raise BuildError(
            "The simulated device could not be compiled; install gcc or clang.", Verdict.UNAVAILABLE
        )


def _wanted_by(provider: Path) -> tuple[set[str], set[str]]:
    """NVIDIA's functions that it imports, or names for dlsym, and the libraries that it needs."""
    from elftools.elf.elffile import ELFFile

    with provider.open("rb") as file:
        sections = (ELFFile(file).get_section_by_name(name) for name in (".dynstr", ".rodata"))
        imports, constants = (each.data() if each else b"" for each in sections)
    functions = re.findall(rf"({_OF_NVIDIA})\0".encode(), imports + constants)
    libraries = re.findall(rb"(lib(?:cu|nv)\w+\.so[.\d]*)\0", imports)
    return set(map(bytes.decode, functions)), set(map(bytes.decode, libraries))
