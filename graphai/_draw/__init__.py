"""The drawing half of `Graph`. The work is imported on first use, to keep `import graphai` fast."""

from typing import TYPE_CHECKING

from .._wiring import Wiring

if TYPE_CHECKING:
    from os import PathLike
    from pathlib import Path


class Drawable(Wiring):
    """Draws whatever is wired so far, whether or not it would compile."""

    def to_mermaid(self) -> str:
        """The graph as a Mermaid flowchart."""
        from .mermaid import to_mermaid

        return to_mermaid(self)

    def to_dot(self) -> str:
        """The graph in Graphviz's DOT language."""
        from .dot import to_dot
        from .sketch import sketch

        return to_dot(sketch(self))

    def visualize(self, save_path: "str | PathLike[str] | None" = None) -> "Path | None":
        """Draws the graph with Graphviz's `dot` program, and returns the file it wrote, if any.

        `save_path` ends in .svg, .png or .pdf. Without it, the picture appears inline in a
        notebook, and elsewhere goes to a temporary file that the browser is asked to open.
        """
        from .pictures import save, show

        return show(self) if save_path is None else save(self, save_path)

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, str]:
        from .pictures import for_notebook

        return for_notebook(self)
