from pathlib import Path

import pytest

from graphai import open_store
from tests.tools.servers import call, refusal, streamed

from .helpers import calling, failure_of, flow, prompts, reply


@pytest.fixture
def anyio_backend():
    """On trio, the openai SDK warns of generators that it leaves open at the end of a stream."""
    return "asyncio"


AGENT = 'a [prompt="Look."] start -> a -> exit '


@pytest.fixture
def project(tmp_path):
    root = tmp_path / "project"
    (root / "src").mkdir(parents=True)
    (root / "src/app.py").write_text("one\nNeedle two\n")
    (tmp_path / "outside.txt").write_text("needle outside")
    (root / "link.txt").symlink_to(tmp_path / "outside.txt")
    (root / "up").symlink_to(tmp_path)
    (root / "loop").symlink_to(root / "loop")
    (root / "dangling").symlink_to(tmp_path / "new.txt")
    return root


async def answers(model, *calls, **options):
    model.script = [*calls, reply("Done.")]
    assert (await flow(AGENT, **options).execute({}))["response.a"] == "Done."
    return prompts(model)[1:]


def offered(model):
    return [tool["function"]["name"] for tool in model.requests[0]["tools"]]


async def test_an_agent_reads_lists_and_searches(model, project):
    calls = [
        calling("read_file", path="src/app.py", first_line=2),
        calling("list_files", path="src"),
        calling("search_files", text="needle"),
    ]
    told = await answers(model, *calls, workdir=project)
    assert told == ["Needle two\n", "app.py", "src/app.py:2: Needle two"]
    assert offered(model) == ["read_file", "list_files", "search_files"]


async def test_file_tools_stay_in_the_working_directory(model, project, tmp_path):
    paths = ["../outside.txt", str(tmp_path / "outside.txt"), "link.txt", "up/outside.txt"]
    paths += ["loop/../link.txt", "dangling"]
    calls = [calling("read_file", path=path) for path in paths]
    calls += [calling("write_file", path=path, content="x") for path in paths]
    calls += [calling("list_files", path="up"), calling("search_files", text="n", path="..")]
    told = await answers(model, *calls, workdir=project, allow=["write"])
    assert ["outside the working directory" in each for each in told] == [True] * len(calls)
    assert (tmp_path / "outside.txt").read_text() == "needle outside"
    assert not (tmp_path / "new.txt").exists()


async def test_writing_and_shell_are_refused_by_default(model):
    calls = calling("write_file", path="made", content=""), calling("shell", command="touch made")
    assert ["not allowed" in each for each in await answers(model, *calls)] == [True, True]
    assert not Path("made").exists()


async def test_allowed_tools_write_edit_and_run(model):
    calls = [
        calling("write_file", path="d/f", content="a b"),
        calling("edit_file", path="d/f", old="b", new="c"),
        calling("shell", command='cat d/f; echo "$OPENAI_API_KEY"; exit 2'),
        calling("write_file", path=".git/config", content=""),
    ]
    told = await answers(model, *calls, allow=["write", "shell"])
    assert told[2] == "a c\n\n[exit status 2]"
    assert "out of reach" in told[3]


async def test_a_yes_allows_one_call(model):
    asked = []

    async def confirm(text):
        asked.append(text)
        return len(asked) == 1

    calls = calling("shell", command="touch a"), calling("shell", command="touch b\x1b")
    await answers(model, *calls, confirm=confirm)
    assert [path.name for path in Path().glob("[ab]*")] == ["a"]
    assert asked[1] == "Let 'a' call shell('command': 'touch b\\x1b')?"


async def test_the_model_is_told_of_its_mistakes(model):
    broken = streamed(call(0, "read_file", '{"path'), finish="length")
    calls = calling("fly"), calling("read_file"), calling("read_file", path="gone"), broken
    told = await answers(model, *calls)
    causes = "no tool 'fly'", "path: Missing", "not a file", "Unterminated"
    assert all(cause in each for cause, each in zip(causes, told, strict=True))
    # Servers that parse the history refuse all of it over one call that is not JSON.
    assert model.requests[-1]["messages"][-2]["tool_calls"][0]["function"]["arguments"] == "{}"


async def test_only_a_status_file_that_the_agent_wrote_counts(model):
    status = '{"outcome": "failed", "failure_reason": "stuck"}'
    writing = calling("write_file", path="status.json", content=status)
    assert (await failure_of(answers(model, writing, allow=["write"]))).reason == "stuck"
    await answers(model, calling("write_file", path="other", content=""), allow=["write"])


async def test_an_agent_runs_out_of_turns(model):
    model.script = [calling("list_files")] * 2
    error = await failure_of(flow(AGENT + "a [max_turns=2]").execute({}))
    assert "max_turns=2" in error.reason


async def test_a_resumed_agent_repeats_no_tool_call(model):
    model.script = [calling("shell", command="echo x >> log"), refusal(401), reply("Done.")]
    graph = flow(AGENT, allow=["shell"])
    async with open_store("runs.db") as store:
        await failure_of(graph.execute({}, store=store, run_id="r"))
        await graph.resume("r", store=store)
    assert (Path("log").read_text(), model.requests[2]) == ("x\n", model.requests[1])


async def test_a_status_file_still_counts_after_a_resume(model):
    status = '{"outcome": "failed", "failure_reason": "stuck"}'
    model.script = [calling("write_file", path="status.json", content=status), refusal(401)]
    model.script.append(reply("Done."))
    graph = flow(AGENT, allow=["write"])
    async with open_store("runs.db") as store:
        await failure_of(graph.execute({}, store=store, run_id="r"))
        assert (await failure_of(graph.resume("r", store=store))).reason == "stuck"


async def test_a_status_file_that_something_else_wrote_meanwhile_does_not_count(model):
    async def confirm(text):
        Path("status.json").write_text('{"outcome": "failed"}')
        return True

    told = await answers(model, calling("write_file", path="other", content=""), confirm=confirm)
    assert told == ["Wrote other."]


async def test_file_tools_keep_secrets_from_the_model(model):
    Path(".git").mkdir()
    Path(".graphai").mkdir()
    Path("sub").mkdir()
    Path("link").symlink_to(".env")
    hidden = [".env", "sub/.env.local", "prod.env", ".envrc", ".git/config", "link"]
    hidden += [".graphai/runs.db", "sub/id_rsa", "server.key"]
    for name in hidden:
        Path(name).write_text("TOKEN=hunter2")
    Path(".env.example").write_text("TOKEN=")
    calls = [calling("read_file", path=name) for name in hidden]
    calls += [calling("edit_file", path=".env", old="TOKEN=h", new="")]
    calls += [calling("search_files", text="token=", path=path) for path in (".git", ".")]
    told = await answers(model, *calls, allow=["write"])
    assert ["may hold secrets" in each for each in told[:-1]] == [True] * 11
    assert told[-1] == ".env.example:1: TOKEN="


async def test_files_with_mixed_line_ends_or_another_encoding_are_within_reach(model):
    Path("mixed").write_bytes(b"a\r\nb\nc\n")
    Path("old").write_bytes(b"caf\xe9 needle\n")
    calls = (
        calling("edit_file", path="mixed", old="b\nc", new="d"),
        calling("edit_file", path="old", old="needle", new="pin"),
        calling("search_files", text="pin"),
    )
    told = await answers(model, *calls, allow=["write"])
    assert (Path("mixed").read_bytes(), Path("old").read_bytes()) == (b"a\r\nd\n", b"caf\xe9 pin\n")
    assert told[2] == "old:1: caf\ufffd pin"


@pytest.mark.parametrize("index", [0, None])
async def test_calls_are_told_apart_by_id_and_sent_back_with_their_signatures(model, index):
    def part(arguments, name=None, **more):
        function = {"name": name, "arguments": arguments}
        return {"tool_calls": [{"index": index, "function": function, **more}]}

    signed = {"google": {"thought_signature": "s"}}
    parts = part("", "list_files", id="1", extra_content=signed), part('{"pa', "read_file", id="2")
    await answers(model, streamed(*parts, part('th": "flow.fabro"}'), finish="stop"))
    _, asked, listed, read = model.requests[1]["messages"]
    first, _ = asked["tool_calls"]
    assert (first["function"]["arguments"], first["extra_content"]) == ("{}", signed)
    assert (listed["content"], read["content"][:7]) == ("flow.fabro", "digraph")


async def test_reasoning_is_sent_back_with_the_calls_that_it_led_to(model):
    thoughts = {"reasoning_content": "Look "}, {"reasoning_content": "first."}
    await answers(model, streamed(*thoughts, call(0, "list_files", "{}"), finish="tool_calls"))
    assert model.requests[1]["messages"][1]["reasoning_content"] == "Look first."
