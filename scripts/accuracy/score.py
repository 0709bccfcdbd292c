"""Sums up the benchmark's records as Markdown."""

from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import median
from typing import Any

Record = dict[str, Any]
DETECTORS = ("ortdiff", "psleak", "rss")
RATE_TOLERANCE = 0.1


def outcome(record: Record, detector: str) -> str:
    verdict = record[detector]["verdict"]
    if verdict not in ("leak", "retained", "bounded", "clean"):
        return "no verdict"
    if (verdict == "leak") == record["leaks"]:
        return "right"
    return "missed" if record["leaks"] else "false leak"


def rate_error(record: Record) -> float | None:
    rate, truth = record["ortdiff"]["rate"], record["true_rate"]
    return rate / truth - 1 if rate and truth else None


def summary(records: Sequence[Record]) -> Iterator[str]:
    yield "| Cases | Detector | Verdicts | Right | False leak | Missed | No verdict | Median time |"
    yield "|---|---|---|---|---|---|---|---|"
    for speed, busy in sorted({(record["speed"], record["busy"]) for record in records}):
        for detector in DETECTORS:
            group = [r for r in records if (r["speed"], r["busy"]) == (speed, busy) and detector in r]
            if group:
                counts = Counter(outcome(record, detector) for record in group)
                columns = [counts[name] for name in ("right", "false leak", "missed", "no verdict")]
                seconds = f"{median(record[detector]['seconds'] for record in group):.2f} s"
                row = [f"{speed}, {'busy' if busy else 'idle'}", detector, len(group), *columns, seconds]
                yield f"| {' | '.join(map(str, row))} |"
    errors = [abs(error) for record in records if (error := rate_error(record)) is not None]
    if errors:
        within = sum(error <= RATE_TOLERANCE for error in errors)
        yield f"\nRates within 10%: {within} of {len(errors)}; median error {median(errors):.2%}, "
        yield f"largest {max(errors):.1%}."
    yield from _coverage(records)
    yield from _owners(records)
    yield ""
    for record in records:
        error = rate_error(record) or 0
        if outcome(record, "ortdiff") != "right" or abs(error) > RATE_TOLERANCE:
            planted = f", planted {record['true_rate']:.0f} B" if record["true_rate"] else ""
            off = f", rate off by {error:+.0%}" if error else ""
            yield f"- {record['name']}: {record['ortdiff']['verdict']}{planted}{off}"


def _coverage(records: Sequence[Record]) -> Iterator[str]:
    """How often the 99% interval held the planted rate."""
    held: dict[str, list[bool]] = {}
    for record in records:
        if record["true_rate"] and (interval := record["ortdiff"]["interval"]):
            held.setdefault(record["kind"], []).append(interval[0] <= record["true_rate"] <= interval[1])
    counts = (f"{kind} {sum(each)} of {len(each)}" for kind, each in held.items())
    if held:
        yield f"\nIntervals that held the planted rate: {', '.join(counts)}."


def _owners(records: Sequence[Record]) -> Iterator[str]:
    asked = [record for record in records if record.get("command") == "explain"]
    untold = [record["name"] for record in asked if record["ortdiff"]["owner"] is None]
    wrong = [record["name"] for record in asked if record["ortdiff"]["owner"] not in (None, record["owner"])]
    if asked:
        yield f"\nOwners: {len(asked) - len(untold) - len(wrong)} of {len(asked)} right."
        yield f"Wrong: {', '.join(wrong) or 'none'}. Not told: {', '.join(untold) or 'none'}."
