"""Fits the blocks of a Markdown report into a limit, and says what had to be cut."""

import bisect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

_ROOM_FOR_THE_NOTE = 2000
_MOST_NAMED = 8


@dataclass(frozen=True)
class Block:
    part: str  # in words, for the note. The blocks of a part are cut from its end.
    text: str
    frame: Callable[[str], str] = str  # puts around the text what must not be cut, such as a fence
    is_attachment: bool = False  # gives way to the rest

    @property
    def whole(self) -> str:
        return self.frame(self.text)


def fitted(blocks: Sequence[Block], limit: int) -> tuple[list[str], list[str]]:
    """Returns the blocks' texts, and the parts that were cut, for a note that there is room left for."""
    if sum(_size(block.whole) for block in blocks) <= limit:
        return [block.whole for block in blocks], []
    room, shown, cut = _shares_by_part(blocks, limit - _ROOM_FOR_THE_NOTE), [], {}
    for block in blocks:
        text = "" if block.part in cut else _start_of(block, room[block.part])
        if text != block.text:
            cut[block.part] = True
        if text:
            shown.append(block.frame(text))
            room[block.part] -= _size(shown[-1])
    names = [part[:100] for part in cut]
    return shown, names[:_MOST_NAMED] + (
        [f"{len(names) - _MOST_NAMED} more"] if len(names) > _MOST_NAMED else []
    )


def _size(text: str) -> int:
    """At its largest, with the blank line after it: a browser counts in UTF-16, and sends CRLF."""
    return len(text.encode("utf-16-le")) // 2 + text.count("\n") + 4


def _shares_by_part(blocks: Sequence[Block], room: int) -> dict[str, int]:
    main: dict[str, int] = {}
    attached: dict[str, int] = {}
    for block in blocks:
        needs = attached if block.is_attachment else main
        needs[block.part] = needs.get(block.part, 0) + _size(block.whole)
    shares = _shares(main, room - min(sum(attached.values()), room // 4))
    return shares | _shares(attached, room - sum(shares.values()))


def _shares(needs: Mapping[str, int], room: int) -> dict[str, int]:
    """Small parts get all that they need, and large ones share the rest equally."""
    shares: dict[str, int] = {}
    for part in sorted(needs, key=needs.__getitem__):
        shares[part] = min(needs[part], room // (len(needs) - len(shares)))
        room -= shares[part]
    return shares


def _start_of(block: Block, room: int) -> str:
    """As much as fits, to the end of a line or, in a long line, of a word."""
    lengths = range(1, len(block.text) + 1)
    text = block.text[: bisect.bisect(lengths, room, key=lambda n: _size(block.frame(block.text[:n])))]
    if text == block.text:
        return text
    lines, _, unfinished = text.rpartition("\n")
    return lines if len(unfinished) < len(lines) else text.rpartition(" ")[0] or text
