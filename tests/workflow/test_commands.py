import os
import subprocess
from pathlib import Path

import anyio
import pytest

from .helpers import failure_of, flow, refused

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
    ],
)
def test_a_value_is_refused_where_it_cannot_be_plain_data(script, more, cause):
    assert cause in refused(command(script, more), inputs={"x": "text"})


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
    await output("sleep 300 & echo $! > pid")
    assert not gone()
    os.kill(int(Path("pid").read_text()), 9)
