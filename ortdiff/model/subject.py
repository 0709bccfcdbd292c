"""What a reader needs to know of the measured program and its models, without having them."""

from msgspec import Struct, field


class Listing(Struct, frozen=True, kw_only=True):
    """The text of a file that was run, without its secrets."""

    name: str
    text: str
    language: str | None = None
    is_whole: bool = True  # false if only its start is kept


class ModelSummary(Struct, frozen=True, kw_only=True):
    """Only the size is known of a model in ORT's own format."""

    name: str
    size_bytes: int  # with its external data
    opsets: dict[str, int] = field(default_factory=dict)  # by domain
    operators: dict[str, int] = field(default_factory=dict)  # how many nodes there are of each
    inputs: tuple[str, ...] = ()  # such as "ids: int64[batch, 128]"
