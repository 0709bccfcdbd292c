"""A limit on the memory that a target may need."""

from enum import StrEnum

from msgspec import Struct


class Level(StrEnum):
    PEAK = "peak"
    STEADY = "steady"


class Budget(Struct, frozen=True):
    level: Level
    most_bytes: int
