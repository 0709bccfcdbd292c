"""The commands that show what ortdiff has."""

import textwrap
import time
from typing import Annotated

from typer import Option, echo

from ortdiff.errors import InputError
from ortdiff.units import format_size, parse_seconds


def scenarios() -> None:
    """List the built-in scenarios and matrices."""
    from ortdiff.cli.output import show_table
    from ortdiff.scenarios.builtin import builtin_names, summary
    from ortdiff.targets.find import shipped_matrices

    show_table([(name, summary(name)) for name in builtin_names()])
    echo("\n" + textwrap.fill("Matrices: " + ", ".join(f"{name}.toml" for name in shipped_matrices()), 80))


def envs(
    prune: Annotated[bool, Option("--prune", help="Remove the environments that are not in use.")] = False,
    unused_for: Annotated[
        str | None,
        Option(metavar="TIME", help="With --prune: only those not used for this long, such as 30d."),
    ] = None,
) -> None:
    """List the cached environments, or prune them."""
    from ortdiff.cli.output import show_table
    from ortdiff.commands.envs import list_environments, prune_environments, total_bytes
    from ortdiff.storage import cache_root

    if prune:
        pruned = prune_environments(parse_seconds(unused_for, "--unused-for") if unused_for else 0)
        kept = f"; kept {pruned.in_use} in use" if pruned.in_use else ""
        echo(
            f"Removed {pruned.removed} of the environments and freed {format_size(pruned.freed_bytes)}{kept}."
        )
        return
    if unused_for:
        raise InputError("--unused-for: it goes with --prune")
    rows = []
    for found in list_environments():
        size, manifest = format_size(found.size_bytes), found.manifest
        if manifest is None:
            rows.append((found.name.rpartition("-py")[0] or found.name, "", "", size, "", "unfinished"))
            continue
        used = time.strftime("%Y-%m-%d", time.localtime(found.last_used))
        remarks = [*([manifest.source] if manifest.source != "index" else []), *manifest.extras]
        name, contents = f"{manifest.package} {manifest.version}", manifest.contents
        rows.append((name, contents.python, contents.numpy, size, used, ", ".join(remarks)))
    if rows:
        show_table([("build", "python", "numpy", "size", "last used", ""), *rows])
        echo(f"\n{format_size(total_bytes())} on disk (environments share files), in {cache_root()}")
    else:
        echo(f"No environments in {cache_root()}")


def doctor(
    self_test: Annotated[
        bool, Option("--self-test", help="Check each meter here with a planted leak and a clean loop.")
    ] = False,
    versions: Annotated[
        str | None,
        Option(
            metavar="BUILD",
            help="With --self-test: a release, a wheel, or a python that has onnxruntime, "
            "which needs no network. The default is latest.",
        ),
    ] = None,
) -> int:
    """Show what can run on this machine, and the cure for what cannot."""
    if self_test:
        from ortdiff.cli.self_test import run_self_test

        return run_self_test("latest" if versions is None else versions)
    if versions is not None:
        raise InputError("--versions: it goes with --self-test")
    _show_checks()
    return 0


def _show_checks() -> None:
    from ortdiff.cli.output import show_table
    from ortdiff.commands.doctor import examine

    rows: list[tuple[str, ...]] = []
    cures: dict[str, list[str]] = {}
    for check in examine():
        rows.append((check.subject, "yes" if check.is_well else "no", check.finding))
        if check.cure:
            cures[check.cure] = [*cures.get(check.cure, []), check.subject]
    show_table(rows)
    for cure, subjects in cures.items():
        echo(f"\n{', '.join(subjects)}:\n  {cure}")  # unwrapped, so that a command can be copied
