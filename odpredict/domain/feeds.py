"""The two feeds of ridership, and what messages call them."""

from typing import Literal, TypedDict

FeedName = Literal["gates", "cards"]
FEEDS: dict[FeedName, str] = {"gates": "gate counts", "cards": "card records"}


class FeedSeen(TypedDict):
    """A feed as a run found it."""

    until: int | None  # the end of its newest interval, in seconds since 1970
    faults: list[str]
