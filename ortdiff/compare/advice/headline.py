"""The one sentence of advice."""

from collections.abc import Sequence

from packaging.version import Version

from ortdiff.builds.compatibility import NODE_PACKAGE
from ortdiff.compare.advice.releases import cures, leak_of
from ortdiff.results.advice import Avoid, Candidate, Owner, Remedy
from ortdiff.results.cell import Cell
from ortdiff.results.verdict import Verdict
from ortdiff.units import format_size


def headline_of(
    current: Cell,
    others: Sequence[Cell],
    best: Cell | None,
    candidates: Sequence[Candidate],
    remedy: Remedy | None,
    avoid: Sequence[Avoid],
) -> tuple[str, str | None]:
    """The sentence, and the pin that goes with it. `remedy` is the best of the effective ones."""
    here, package = current.name, current.build.package
    named = f"{package} " if current.build.ort else ""
    leaks = current.verdict is Verdict.LEAK
    if not current.verdict.is_evidence:
        meanwhile = f"; meanwhile, {remedy.setting} {remedy.effect}" if remedy else ""
        return (
            f"Raise --timeout, since it is not known whether {here} leaks{on_others(others)}{meanwhile}.",
            None,
        )
    blocked = any(
        each.conflicts is not None and Version(each.version) > Version(current.version) for each in others
    )
    is_upgrade = best is not None and Version(best.version) >= Version(current.version)
    if best and (remedy is None or (is_upgrade and _beats(best, current, candidates, remedy))):
        move = (
            f"Upgrade {named}to {best.name}"
            if is_upgrade
            else f"Pin {named}to {best.name}, as no later release {'that your pins allow ' * blocked}cured it"
        )
        differs = any(each.cell == best.id and each.outputs_agree is False for each in candidates)
        caution = "; check its outputs first, since they differ" if differs else ""
        return f"{move}: {_gain(best, current, candidates)}{caution}.", pin_of(package, best.version)
    ceiling = avoid[0].versions[0] if avoid else None
    pin, below = (
        (_pin_below(ceiling, current, others), f", and pin below {ceiling}") if ceiling else (None, "")
    )
    if remedy:
        return f"Keep {named}{here} and set {remedy.setting}{below}: it {remedy.effect}.", pin
    state = f"it leaks {leak_of(current)}" if leaks else "it does not leak"
    if lacks_comparison(current, others):
        if _are_all_blocked(others):
            return (
                f"Loosen your pins: {here} leaks {leak_of(current)}, and they block every other build.",
                None,
            )
        verdicts = ", ".join(dict.fromkeys(cell.verdict for cell in others))
        return f"No advice on {here}: {state}, but no other build gave a verdict ({verdicts}).", None
    if leaks and current.owner is Owner.USER:
        held = f", in {current.held_by}" if current.held_by else ""
        return (
            f"Mend the program: it leaks {leak_of(current)} itself{held}, which no release or setting cures.",
            pin,
        )
    ending = "helps; 'ortdiff explain' shows where it is allocated" if leaks else "needs much less memory"
    ending += "; your pins block later releases, which may cure it" if leaks and blocked else ""
    return (
        f"Stay on {named}{here}{below}: {state}, and no release or setting that was measured {ending}.",
        pin,
    )


def on_others(others: Sequence[Cell]) -> str:
    """A clause on the builds that gave a verdict, where the current one gave none."""
    groups = {
        "no leak showed in": [cell.name for cell in others if cell.verdict.rules_out_leak],
        "a leak showed in": [cell.name for cell in others if cell.verdict is Verdict.LEAK],
    }
    return "".join(f"; {words} {', '.join(names)}" for words, names in groups.items() if names)


def _are_all_blocked(others: Sequence[Cell]) -> bool:
    return all(cell.conflicts is not None for cell in others)


def lacks_comparison(current: Cell, others: Sequence[Cell]) -> bool:
    """Whether it leaks, and other builds were tried in vain."""
    return current.verdict is Verdict.LEAK and bool(others) and not any(c.verdict.is_evidence for c in others)


def _pin_below(ceiling: str, current: Cell, others: Sequence[Cell]) -> str:
    """Up to the last release that was measured: one between it and the ceiling may be as bad."""
    versions = (Version(cell.version) for cell in others if cell.verdict.is_evidence)
    last = max((v for v in versions if Version(current.version) < v < Version(ceiling)), default=None)
    return pin_of(current.build.package, current.version, str(last) if last else None)


def pin_of(package: str, version: str, up_to: str | None = None) -> str:
    """As the package's own registry spells it."""
    if ":" in package:
        group, artifact = package.split(":")
        names = f"<groupId>{group}</groupId><artifactId>{artifact}</artifactId>"
        wanted = f"[{version},{up_to}]" if up_to else version
        return f"<dependency>{names}<version>{wanted}</version></dependency>"
    if package == NODE_PACKAGE:
        return f'"{package}": "{version} - {up_to}"' if up_to else f'"{package}": "{version}"'
    return package + (f">={version},<={up_to}" if up_to else f"=={version}")


def _saving(best: Cell, current: Cell, candidates: Sequence[Candidate]) -> int:
    costs = {each.cell: each.cost.steady_bytes for each in candidates if each.cost and each.cost.steady_bytes}
    by_trial = costs[current.id] - costs[best.id] if {current.id, best.id} <= costs.keys() else None
    live = (
        current.footprint.steady_bytes - best.footprint.steady_bytes
        if current.footprint and best.footprint
        else 0
    )
    return live if by_trial is None else by_trial


def _beats(best: Cell, current: Cell, candidates: Sequence[Candidate], remedy: Remedy) -> bool:
    if current.verdict is Verdict.LEAK:
        return cures(best, current)
    return _saving(best, current, candidates) > (remedy.saved_bytes or 0)


def _gain(best: Cell, current: Cell, candidates: Sequence[Candidate]) -> str:
    if current.verdict is not Verdict.LEAK:
        return f"it needs {format_size(_saving(best, current, candidates))} less than {current.name}"
    then = f"leaks {leak_of(best)}" if best.verdict is Verdict.LEAK else "does not"
    return f"{current.name} leaks {leak_of(current)}, and {best.name} {then}"
