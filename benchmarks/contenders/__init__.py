"""One module for each contender, imported only in that contender's own process.

A module has a function for each shape that its library can express. The function builds the
graph and returns an async callable from a run's input to its final values; `cases.py` says what
the nodes do. A missing function shows as a dash.
"""

PEERS = ("graphai-lib", "langgraph", "synapsekit", "pydantic-graph", "pocketflow")
CONTENDERS = ("graphai", "floor", *PEERS)
