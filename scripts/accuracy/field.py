"""Other people's software on ORT, as it is and with a leak planted. See field/cases.toml."""

import os
import shlex
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from accuracy.detectors import ask_ortdiff
from accuracy.generate import Case

_PROGRAMS = Path(__file__).parent.with_name("field")
_NO_TELEMETRY = {"ORT_DISABLE_TELEMETRY": "1", "OPT_OUT_TRACKING": "true", "DJL_OFFLINE": "true"}


def field_cases(out: Path, held_out: bool, only: Sequence[str] | None) -> list[Case]:
    """The cases, with all that they need already downloaded, built and installed."""
    table = tomllib.loads((_PROGRAMS / "cases.toml").read_text())
    shutil.copytree(_PROGRAMS, out / "field", dirs_exist_ok=True)
    for name, (repository, file) in table["models"].items():
        if not (path := out / "field" / "models" / name).exists():
            from huggingface_hub import hf_hub_download

            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(hf_hub_download(repository, file), path)
    cases = []
    for kind, entry in table["cases"].items():
        if entry.get("held_out", False) == held_out and (not only or kind in only):
            cases.append(_case(kind, kind, entry, out))
            _prepare(cases[-1], entry.get("prepare", ""), out)
            if "planted" in entry:
                cases.append(_case(f"{kind}_planted", kind, entry | entry["planted"], out))
    return cases


def _case(name: str, kind: str, entry: dict[str, Any], out: Path) -> Case:
    return Case(
        name,
        kind,
        entry["leaks"],
        out,
        entry.get("true_rate"),
        "held-out" if entry.get("held_out") else "field",
        entry["version"],
        arguments=(*shlex.split(entry["arguments"]), *shlex.split(entry.get("switch", ""))),
        owner=entry.get("owner", ""),
        folder=str(Path("field", entry.get("folder", ""))),
        variables=tuple((_NO_TELEMETRY | entry.get("environment", {})).items()),
    )


def _prepare(case: Case, command: str, out: Path) -> None:
    variables = os.environ | {"PYTHON": sys.executable}
    subprocess.run(command, shell=True, cwd=out / case.folder, env=variables, check=True)
    # A short run leaves ortdiff's own installs in their caches.
    ask_ortdiff(replace(case, name="install", arguments=("--timeout", "1s", *case.arguments)), out)
