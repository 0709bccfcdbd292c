"""The clues to a leak's owner as sentences, and the leaks of docs/atlas.md that it may turn out to be."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from ortdiff.compare.allocations import Party, party_of
from ortdiff.compare.ownership.clues import Clues, Outcome, outcome_in
from ortdiff.results.advice import HandleSite, Owner
from ortdiff.results.build import Origin
from ortdiff.results.cell import Cell
from ortdiff.results.verdict import Verdict
from ortdiff.verdict.wording import handles_at, leak_size, length_of, per_unit, rounded_up

_REPLAYED = "With ONNX Runtime's recorded answers replayed in place of its calls"


def evidence_in(clues: Clues, owner: Owner | None) -> tuple[str, ...]:
    cell = clues.cell
    sentences = [f"{unreleased(site)}." for site in clues.traced.handles[:1] if cell.handles]
    if cell.held_by:
        share = f", which holds {cell.held_share:.0%} of it" if cell.held_share else ""
        keeper = clues.holder and clues.third_party(clues.holder.holder_package)
        sentences.append(f"`{cell.held_by}` grows{f' inside {keeper}' if keeper else ''}{share}.")
    if clues.replayed:
        is_partial = clues.replayed.was_judged and clues.replay_still_called_ort
        doubt = "; but some of those calls could not be replayed" if is_partial else ""
        sentences.append(f"{_REPLAYED}, {_what_became_of(clues.replayed, cell)}{doubt}.")
    if clues.other and clues.other.verdict.is_evidence:
        sentences.append(f"On {clues.other.name}, {_what_became_of(clues.other, cell)}.")
    if clues.on_cpu:
        sentences.append(f"With the CPU provider, {_what_became_of(clues.on_cpu, cell)}.")
    if cell.is_lost:
        sentences.append("The memory is lost: nothing in the process points to it.")
    if clues.keeps_orts_objects and not (cell.is_lost or cell.held_by):
        sentences.append(f"These Python objects pile up: {', '.join(list(clues.traced.types)[:4])}.")
    allocated = list(_where_allocated(clues, owner))
    return (
        (*allocated, *sentences)
        if clues.allocating_package and not cell.held_by
        else (*sentences, *allocated)
    )


def unreleased(site: HandleSite) -> str:
    place = f" ({site.place})" if site.place else ""
    amount = handles_at(site.per_iteration, site.type)
    made = f"{site.call} made it, called by {site.caller}{place}"
    return f"{amount[0].upper()}{amount[1:]} is never released: {made}"


def _what_became_of(control: Cell, leak: Cell) -> str:
    if control.verdict is Verdict.LEAK:
        word = "only" if outcome_in(control, leak) is Outcome.GONE else "still"
        return f"the same program {word} grows by {leak_size(control)}"
    if control.verdict.rules_out_leak:
        limit = f"{rounded_up(control.byte_limit)} {per_unit(control.axis)}"
        return f"the same program has no leak (under {limit}, over {length_of(control)})"
    return f"the same program gave no verdict ({control.verdict})"


def _where_allocated(clues: Clues, owner: Owner | None) -> Iterator[str]:
    if not (clues.libraries and clues.cell.byte_rate):
        return
    library, own = clues.libraries.most_common(1)[0]
    line = next((site.python for site in clues.traced.sites if site.library == library), None)
    where = f"{library} ({clues.package_of(library) or party_of(library)})" + (
        f", under {line}" if line else ""
    )
    if owner not in (None, Owner.USER, Owner.PACKAGE) and clues.is_allocated_outside_ort:
        where += ", but that is not what keeps it"
    yield f"{own / max(clues.libraries.total(), clues.cell.byte_rate):.0%} of it is allocated in {where}."


class _Known(NamedTuple):
    scenario: str
    provider: str  # how its name starts
    versions: str
    summary: str
    is_like: Callable[[Clues], bool]


def _loses_python_objects(clues: Clues) -> bool:
    return clues.is_allocated_in(Party.PYTHON) and not clues.traced.types


def _makes_sessions(clues: Clues) -> bool:
    return (clues.cell.recordings[0].facts.sessions or 0) >= clues.cell.length / 4


_KNOWN = (
    _Known("string_inputs", "", "<1.21", "string inputs are never released", _loses_python_objects),
    _Known("session_churn", "openvino", "<1.24.1", "each session leaves memory behind", _makes_sessions),
    _Known(
        "node_runs",
        "",
        ">=1.17,<1.21",
        "onnxruntime-node loses an OrtMemoryInfo in each Run",
        lambda clues: clues.language == "javascript" and "OrtMemoryInfo" in clues.cell.handles,
    ),
)


def possible_match(clues: Clues) -> str | None:
    cell = clues.cell
    for known in _KNOWN if cell.build.source is Origin.INDEX and not cell.build.ort else ():
        is_there = cell.provider.startswith(known.provider) and cell.version in SpecifierSet(known.versions)
        if is_there and known.is_like(clues):
            return f"{known.scenario} in the atlas, where {known.summary} ({known.versions})"
    return None
