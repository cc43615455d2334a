from pathlib import Path

import pytest

from .helpers import flow, prompts, refused, reply


def goal(template, **inputs):
    return flow(f'goal="{template}" start -> exit', inputs=inputs).execute_sync({})["graph.goal"]


def test_inputs_override_the_defaults_beside_the_file():
    Path("workflow.toml").write_text('[run.inputs]\na = 1\nitems = "x"\nflag = true\n')
    assert goal("{{ inputs.a }} {{ inputs.items }} {{ inputs.flag }}", a=2) == "2 x true"


def test_includes_raw_blocks_and_defaults():
    Path("parts").mkdir()
    Path("parts/main.md").write_text("{% include 'b.md' %} {% raw %}{{ x }}{% endraw %}")
    Path("parts/b.md").write_text("{{ inputs.x | default('none') }}")
    assert goal("@parts/main.md") == "none {{ x }}"


def test_a_value_is_never_template_source(model):
    model.script = [reply("{{ 7 * 7 }}"), reply("ok")]
    value = "@{{ 7 * 7 }} $goal"
    body = """goal="{{ inputs.x }}" node [shape=tab, prompt="$goal|{{ goal }}|$goals"]
              start -> a -> b -> exit"""
    flow(body, inputs={"x": value}).execute_sync({})
    assert prompts(model)[0].endswith(f"{value}|{value}|$goals")
    assert '"response.a": "{{ 7 * 7 }}"' in prompts(model)[1]


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("{{ inputs.nam }}", "'nam' has no value. Did you mean 'name'?"),
        ("{{ env.HOME }}", "'env' is undefined"),
        ("{{ inputs.name.__class__ }}", "unsafe"),
        ("{% include inputs.name %}", "literal path"),
        ("{% if %}", "Line 1 of this template"),
        ("{{ 'x' * 10000000000 }}", "too large"),
        ("{% for n in range(99999) %}a long line of text{% endfor %}", "at most"),
    ],
)
def test_bad_templates(template, expected):
    message = refused(f'goal="{template}" start -> exit', inputs={"name": "x"})
    assert message.startswith("flow.fabro:2:6: ")
    assert expected in message


def test_the_most_specific_style_wins_and_attributes_beat_all(model):
    model.script = [reply("ok")] * 5
    body = """
        model_stylesheet="#d {model: id} .k {model: old} .k {model: class} tab {model: shape;}
                          * {model: any; reasoning_effort: low}"
        node [label=x]
        a; node [shape=tab] b; c [class="j, k"] d [class=k] e [class=k, model=own]
        start -> a -> b -> c -> d -> e -> exit"""
    flow(body, model=None).execute_sync({})
    assert [each["model"] for each in model.requests] == ["any", "shape", "class", "id", "own"]
    assert {each["reasoning_effort"] for each in model.requests} == {"low"}
