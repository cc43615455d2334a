import subprocess
import sys
from datetime import date
from pathlib import Path

import anyio
import pytest

from .helpers import failure_of, flow, refused, write

pytestmark = pytest.mark.real_clock

AWKWARD = "a  b'\"; $(touch made) `touch made` \\ * {{ goal }}\nEOF"


def command(script, more=""):
    quoted = script.replace("\\", "\\\\").replace('"', '\\"')
    return f'a [script="{quoted}" {more}] start -> a -> exit'


async def output(script, more="", input=None, **options):
    return (await flow(command(script, more), **options).execute(input or {}))["command.output"]


async def test_a_script_runs_in_the_working_directory(tmp_path):
    (tmp_path / "sub").mkdir()
    graph = flow(command("basename $PWD; echo oh >&2"), workdir="sub")
    result = await graph.execute({})
    assert (result["command.output"], result["command.stderr"]) == ("sub\n", "oh\n")


async def test_a_non_zero_exit_fails_without_a_retry():
    error = await failure_of(output("echo x >> log; echo why >&2; exit 3", "max_retries=2"))
    assert error.reason == "Its script exited with status 3: why"
    assert Path("log").read_text() == "x\n"


@pytest.mark.parametrize(
    "script",
    [
        "printf %s {{ inputs.x }}",
        'printf %s "{{ inputs.x }}"',
        "printf %s '{{inputs.x}}'",
        '# it\'s\nprintf %s "$(printf %s {{ inputs.x }})"',
        "cat <<EOF | head -c -1\n{{ inputs.x }}\nEOF",
        "cat >/dev/null <<'EOF'\nit's\nEOF\nprintf %s {{ goal }}",
        'printf %s "$goal"',
    ],
)
async def test_a_value_is_never_shell_syntax(script):
    graph = flow('goal="{{ inputs.x }}"' + command(script), inputs={"x": AWKWARD})
    assert (await graph.execute({}))["command.output"] == AWKWARD
    assert not Path("made").exists()


async def test_python_scripts_get_values_of_their_type():
    script = "print({{ inputs.n }} + 1, {{ inputs.x }}, end='')"
    assert await output(script, "language=python", inputs={"n": 1, "x": AWKWARD}) == f"2 {AWKWARD}"


async def test_numbers_do_arithmetic_and_other_braces_stay():
    assert await output("echo $(({{ inputs.n }} + 1)) {{.Id}}", inputs={"n": "2"}) == "3 {{.Id}}\n"


@pytest.mark.parametrize(
    ("script", "more", "cause"),
    [
        ("echo $(( {{ inputs.x }} ))", "", "whole number"),
        ("[[ {{ inputs.x }} -gt 1 ]]", "", "whole number"),
        ("cat <<'E'\n{{ inputs.x }}\nE", "", "here-document"),
        ("print('{{ inputs.x }}')", "language=python", "out of the string"),
        ("echo {{ inputs.y }}", "", "'y' has no value"),
        ("echo {{ inputs.x | upper }}", "", "no filters"),
        ("n={{ inputs.index }}\necho $((n + 1))", "", "would run"),
        ("list=(a b); echo ${list[{{ inputs.index }}]}", "", "would run"),
        ("s=abc; echo ${s:{{ inputs.index }}}", "", "would run"),
        ("declare -i n={{ inputs.index }}", "", "would run"),
        ("declare -i n={{ inputs.nested }}", "", "would run"),
        ("echo {{ inputs.nul }}", "", "NUL"),
        ("echo {{ inputs.long }}", "", "stdin_source"),
    ],
)
def test_a_value_is_refused_where_it_cannot_be_plain_data(script, more, cause):
    inputs = {"x": "text", "index": "a[$(touch made)]", "nul": "a\0", "long": "é" * 70_000}
    inputs["nested"] = "b[0] + a[b[0]`touch made`]"
    assert cause in refused(command(script, more), inputs=inputs)


@pytest.mark.parametrize(
    ("script", "value", "printed"),
    [
        ("echo {{ inputs.x }}>f; cat f", 2, "2"),
        ("a=1; echo $a{{ inputs.x }}", 2, "12"),
        ('echo "${{ inputs.x }}"', 5, "$5"),
        ("echo ${{ inputs.x }}", "4.50", "$4.50"),
        ("echo '${{ inputs.x }}' $${{ inputs.x }} | tr -d 0-9", "a", "$a a"),
        ("echo {1..{{ inputs.x }}}", 3, "1 2 3"),
        ('echo "dir\\{{ inputs.x }}"', "a  b", "dir\\a  b"),
        ("echo $'it\\'s\\t{{ inputs.x }}\\t.'", "a  b", "it's\ta  b\t."),
        ("cat <<E\n\"it's $(printf %s. {{ inputs.x }})\nE", "a  *", "\"it's a  *."),
        ("cat <<E\nE{{ inputs.x }}\nE\n# it's\necho {{ inputs.x }}", "a  b", "Ea  b\na  b"),
        ("n=$((1))\necho {{ inputs.x }}", "Fix `a[0]` for $5", "Fix `a[0]` for $5"),
        ("echo {{ inputs.x }}", Path("a/b"), "a/b"),
        ("echo {{ inputs.x }}", date(2030, 1, 2), "2030-01-02"),
    ],
)
async def test_a_value_keeps_its_text_whatever_stands_beside_it(script, value, printed):
    assert await output(script, inputs={"x": value}) == printed + "\n"


async def test_stdin_source_pipes_in_a_value():
    assert await output("cat", "stdin_source=context.x", {"x": [1, "é"]}) == '[1,"é"]'
    assert "no node before" in (await failure_of(output("cat", "stdin_source=x"))).reason


async def test_output_is_checked_against_its_schema():
    Path("s.json").write_text('{"required": ["n"]}')
    graph = flow(command('echo \'{"m": 1} then {"n": 2}\'', 'output_schema="@s.json"'))
    assert (await graph.execute({}))["output.a"] == {"n": 2}
    error = await failure_of(output("echo {}", 'output_schema="@s.json"'))
    assert "'n' is a required property" in error.reason


async def test_only_the_end_of_a_long_output_is_kept():
    text = await output("head -c 1000100 /dev/zero; printf '\\377end'")
    assert text.startswith("[104 bytes left out]\n")
    assert text.endswith("\ufffdend")


async def until(condition):
    with anyio.fail_after(30):
        while not condition():
            await anyio.sleep(0.01)


def gone():
    state = ["ps", "-o", "stat=", "-p", Path("pid").read_text().strip()]
    return subprocess.run(state, capture_output=True, text=True).stdout.strip()[:1] in ("", "Z")


WITH_A_CHILD = "sleep 300 & echo $! > new; mv new pid; wait"


@pytest.mark.parametrize(
    ("limit", "cause"), [("a [timeout=1s]", "timed out"), ("stall_timeout=1", "no sign of life")]
)
async def test_a_command_that_runs_out_of_time_takes_its_children_with_it(limit, cause):
    error = await failure_of(flow(f"{command(WITH_A_CHILD)} {limit}").execute({}))
    await until(gone)
    assert cause in error.reason


async def test_a_cancelled_command_takes_its_children_with_it():
    async with anyio.create_task_group() as group:
        group.start_soon(output, WITH_A_CHILD)
        await until(Path("pid").exists)
        assert not gone()
        group.cancel_scope.cancel()
    await until(gone)


async def test_a_command_may_leave_a_server_running():
    server = "until [ -e go ]; do sleep 0.01; done; seq 100000 && seq 100000 >&2 && touch served"
    assert await output(f"({server}) & echo started") == "started\n"
    Path("go").touch()
    await until(Path("served").exists)


async def test_a_command_dies_with_a_run_that_is_killed():
    # The pipe fills, so the script goes on only once the run is watching it.
    path = write(command(f"seq 100000; {WITH_A_CHILD}"))
    code = f"from graphai.workflow import load; load({path!r})"
    with subprocess.Popen([sys.executable, "-c", code + ".execute_sync({})"]) as run:
        await until(Path("pid").exists)
        run.kill()
    await until(gone)


async def test_output_to_a_named_stream_is_added_to_the_rest():
    script = "echo a; echo b >/dev/stdout; echo c >&2; echo d | tee /dev/stderr"
    result = await flow(command(script)).execute({})
    assert (result["command.output"], result["command.stderr"]) == ("a\nb\nd\n", "c\nd\n")


async def test_a_command_that_times_out_keeps_what_it_printed():
    body = command("echo stuck; sleep 300", "timeout=2s on_failure=succeed")
    assert (await flow(body).execute({"command.output": "older"}))["command.output"] == "stuck\n"


async def test_a_log_line_does_not_hide_the_json():
    Path("s.json").write_text('{"type": "array"}')
    graph = flow(command("echo busy >&2; echo '[{\"n\": 1}]'", 'output_schema="@s.json"'))
    assert (await graph.execute({}))["output.a"] == [{"n": 1}]


async def test_json_whose_beginning_was_not_kept_is_not_read():
    script = """import json
print(json.dumps({'context_updates': {'xs': ['x' * 1000000, {'outcome': 'skipped'}]}}))"""
    error = await failure_of(output(script, "language=python output_schema=routing"))
    assert "1,000,000 bytes" in error.reason
