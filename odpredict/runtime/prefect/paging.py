"""Prefect's API answers a page at a time."""

from collections.abc import Callable
from typing import TypeVar

PAGE = 200

Item = TypeVar("Item")


def every_page(read: Callable[..., list[Item]]) -> list[Item]:
    """`read` is a method of Prefect's client that takes `limit` and `offset`."""
    items: list[Item] = []
    while True:
        items += (page := read(limit=PAGE, offset=len(items)))
        if len(page) < PAGE:
            return items
