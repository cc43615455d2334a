"""Tool loops for OpenAI's and Anthropic's APIs. The model client stays the caller's own."""

from ._tool import ToolError
from ._toolbox import Toolbox

__all__ = ["ToolError", "Toolbox"]
