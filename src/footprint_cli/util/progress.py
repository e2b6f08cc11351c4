"""How long jobs tell their caller where they are."""

from collections.abc import Callable

Reporter = Callable[[str, int, int], None]
"""Called with the stage's name, the units done and the units in all."""


def silent(stage: str, done: int, total: int) -> None:
    """The reporter that shows nothing."""
