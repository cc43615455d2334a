"""Warns, once for each, of attributes that graphai leaves out or that look misspelt."""

from ._dot import Document
from ._errors import Notes, misspelling

_POLLING = "Manager polling (manager.*) is not supported, so a child workflow runs to its end."
_SIGNATURES = (
    "Failure signatures are not supported, so failure_signature is empty and a repeated failure "
    "does not end a loop. Bound the loop with max_visits."
)
_INSTEAD = {
    "import": "import is not supported, so the imported file runs as a child workflow.",
    "manager.poll_interval": _POLLING,
    "manager.max_cycles": _POLLING,
    "manager.stop_condition": _POLLING,
    "loop_restart_signature_limit": _SIGNATURES,
    "review_target": "review_target is not supported, so the gate shows the last model reply.",
    "provider": "provider is not supported, so every model is asked at OPENAI_BASE_URL.",
    "speed": "speed is not supported, so the server's default speed is used.",
}
_KNOWN = tuple(
    """
    allow_partial auto_status class condition default_fidelity default_max_retries default_thread
    duration fallback_retry_target fidelity for_each freeform goal goal_gate human.default_choice
    label language loop_restart max_node_visits max_parallel max_retries max_tokens max_turns
    max_visits model model_stylesheet on_failure output_retries output_schema project_memory prompt
    question_type reasoning_effort retry_policy retry_target script selection shape
    stack.child_dot_source stack.child_dotfile stack.child_workflow stall_timeout stdin_source
    thread_id timeout weight xlabel
    """.split()  # noqa: SIM905
)


def note_left_out(document: Document, notes: Notes) -> None:
    def note(text: str) -> None:
        notes.add(value.place, text, topic=text)

    nodes = [node.attributes for node in document.nodes.values()]
    for attributes in (document.attributes, *nodes, *(e.attributes for e in document.edges)):
        for key, value in attributes.items():
            if key in _INSTEAD:
                note(_INSTEAD[key])
            elif key == "backend" and value.text != "api":
                note(f"backend={value.text!r} is not supported, so the model is asked by its API.")
            elif key in ("fidelity", "default_fidelity") and value.text.startswith("summary"):
                note("The summary fidelities are not supported, so 'compact' is used.")
            elif key == "condition" and "failure_signature" in value.text:
                note(_SIGNATURES)
            elif key not in _KNOWN and (hint := misspelling(key, _KNOWN)):
                note(f"The attribute {key!r} is unknown, and is ignored.{hint}")
