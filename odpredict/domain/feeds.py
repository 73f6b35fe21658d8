"""The two feeds of ridership, and what messages call them."""

from typing import Literal

FeedName = Literal["gates", "cards"]
FEEDS: dict[FeedName, str] = {"gates": "gate counts", "cards": "card records"}
