"""How results show themselves in a notebook."""

from collections.abc import Callable

# Turns a result into HTML. The package sets it, so that the types need not know the code that draws them.
renderer: Callable[[object], str] = repr


class Displayed:
    """A result that a notebook can draw."""

    def _repr_html_(self) -> str:
        return renderer(self)
