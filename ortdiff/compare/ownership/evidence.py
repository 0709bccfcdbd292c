"""The clues to a leak's owner, as sentences, with the weightiest first."""

from collections.abc import Iterator

from ortdiff.compare.allocations import by_library, party_of
from ortdiff.compare.ownership.clues import Clues, Outcome, outcome_in
from ortdiff.model.advice import HandleSite, Owner
from ortdiff.model.cell import Cell
from ortdiff.model.verdict import Verdict
from ortdiff.verdict.wording.figures import handles_at, leak_size, length_of, per_unit, rounded_up

_REPLAYED = "With ONNX Runtime's recorded answers replayed in place of its calls"


def evidence_in(clues: Clues, owner: Owner | None) -> tuple[str, ...]:
    cell = clues.cell
    sentences = [f"{unreleased(site)}." for site in clues.traced.handles[:1] if cell.handles]
    if cell.held_by:
        share = f", which holds {cell.held_share:.0%} of it" if cell.held_share else ""
        sentences.append(f"`{cell.held_by}` grows{share}.")
    if clues.replayed:
        is_partial = clues.replayed.was_judged and clues.replay_still_called_ort
        doubt = "; but some of those calls could not be replayed" * is_partial
        sentences.append(f"{_REPLAYED}, {_what_became_of(clues.replayed, cell)}{doubt}.")
    if clues.other and clues.other.verdict.is_evidence:
        sentences.append(f"On {clues.other.name}, {_what_became_of(clues.other, cell)}.")
    if clues.on_cpu:
        sentences.append(f"With the CPU provider, {_what_became_of(clues.on_cpu, cell)}.")
    if cell.is_lost:
        sentences.append("The memory is lost: nothing in the process points to it.")
    if clues.keeps_orts_objects and not (cell.is_lost or cell.held_by):
        sentences.append(f"These Python objects pile up: {', '.join(list(clues.traced.types)[:4])}.")
    return (*sentences, *_where_allocated(clues, owner))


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
    sites, rate = clues.traced.sites, clues.cell.byte_rate
    if not (sites and rate and clues.traced.share):
        return
    library, own = by_library(sites).most_common(1)[0]
    line = next(site.python for site in sites if site.library == library)
    where = f"{library} ({party_of(library)})" + (f", under {line}" if line else "")
    if owner not in (None, Owner.USER) and clues.is_allocated_outside_ort:
        where += ", but that is not what keeps it"
    yield f"{min(1, own / rate):.0%} of it is allocated in {where}."
