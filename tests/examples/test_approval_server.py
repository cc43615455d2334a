"""The example as a real process, reached over HTTP, with a scripted model behind it."""

import json
import os
import socket
import subprocess
import sys
import time

import httpx
import pytest

from ..tools.servers import MockModel, call, refusal, streamed
from .helpers import EXAMPLES

REFUND = streamed(
    call(0, "order_total", '{"order": "A1"}'),
    call(1, "refund", '{"order": "A1", "amount": 40}'),
    finish="tool_calls",
)
DONE = streamed({"content": "All "}, {"content": "done"}, finish="stop")


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class Server:
    def __init__(self, model, data):
        self.model, self.data = model, data
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.http = httpx.Client(
            base_url=f"http://127.0.0.1:{self.port}", timeout=30, trust_env=False
        )

    def start(self):
        arguments = ["--model", "mock", "--data", self.data, "--port", str(self.port)]
        self.process = subprocess.Popen(
            [sys.executable, EXAMPLES / "approval_server.py", *arguments],
            env={**os.environ, "OPENAI_BASE_URL": self.model.url, "OPENAI_API_KEY": "none"},
        )
        wait_for(self.listening)

    def listening(self):
        assert self.process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def kill(self):
        self.process.kill()
        self.process.wait()

    def post(self, path, body):
        lines = self.http.post(path, json=body).raise_for_status().text.splitlines()
        return [json.loads(line[6:]) for line in lines if line.startswith("data: ")]

    def pause(self):
        self.model.script.append(REFUND)
        asked, last = self.post("/chats/ada", {"text": "Refund A1"})
        assert asked["question"] == {"refund": "A1", "amount": 40}
        assert last == {"type": "paused"}
        return f"/runs/{asked['run_id']}", asked["id"]

    def reply(self, path, body):
        """Post, see the reply stream, and return the texts that the model was given."""
        self.model.script.append(DONE)
        *tokens, last = self.post(path, body)
        assert ([token["text"] for token in tokens], last) == (["All ", "done"], {"type": "end"})
        return [message["content"] for message in self.model.requests[-1]["messages"]]

    def look(self):
        return self.http.get("/chats/ada").json()

    def refunds(self):
        path = self.data / "refunds.jsonl"
        return len(path.read_text().splitlines()) if path.exists() else 0


@pytest.fixture
def server(tmp_path):
    with MockModel() as model:
        server = Server(model, tmp_path)
        with server.http:
            try:
                server.start()
                yield server
            finally:
                server.kill()


def test_an_approval_survives_a_kill_pays_once_and_is_remembered(server):
    run, question = server.pause()
    server.kill()
    server.start()
    assert server.look()["questions"] == [
        {"id": question, "node": "agent.refund", "question": {"refund": "A1", "amount": 40}}
    ]
    assert server.refunds() == 0

    turn = ["Refund A1", "", "40", "Refunded."]
    assert server.reply(run, {question: True}) == turn
    assert server.model.requests[-1]["messages"][1]["tool_calls"][0] == {
        "id": "call_0",
        "type": "function",
        "function": {"name": "order_total", "arguments": '{"order": "A1"}'},
    }
    server.post(run, {question: True})
    assert server.refunds() == 1
    assert server.reply("/chats/ada", {"text": "Thanks"}) == [*turn, "All done", "Thanks"]
    assert server.reply("/chats/bob", {"text": "Hi"}) == ["Hi"]


def test_wrong_ids_change_nothing_and_a_refusal_reaches_the_model(server):
    run, question = server.pause()
    assert server.http.post(run, json={"wrong": True}).status_code == 400
    assert server.http.post("/runs/wrong", json={question: True}).status_code == 404
    assert server.reply(run, {question: False})[-1] == "Error: A person refused this refund."
    assert server.refunds() == 0


def test_a_second_turn_must_abandon_the_paused_one(server):
    run, question = server.pause()
    refused = server.http.post("/chats/ada", json={"text": "Hi"})
    assert (refused.status_code, refused.json()["detail"]) == (409, "open turn")
    assert server.reply("/chats/ada", {"text": "Hi", "abandon": True}) == ["Hi"]
    assert server.http.post(run, json={question: True}).status_code == 409
    assert server.refunds() == 0


def test_a_turn_whose_client_left_is_finished_and_remembered(server):
    run, question = server.pause()
    server.model.script += [refusal(429, retry_after="1"), DONE]  # Keeps the reply waiting.
    with server.http.stream("POST", run, json={question: True}):
        pass
    wait_for(lambda: server.look()["run"]["status"] == "finished")
    assert server.reply("/chats/ada", {"text": "Hi"})[-3:] == ["Refunded.", "All done", "Hi"]
    assert server.refunds() == 1


def test_a_reply_that_breaks_off_is_an_error_and_can_be_abandoned(server):
    server.model.script.append(streamed({"content": "All "}, finish=None))
    assert server.post("/chats/ada", {"text": "Hi"})[-1] == {"type": "error"}
    assert server.http.post("/chats/ada", json={"text": "Hello"}).status_code == 409
    assert server.reply("/chats/ada", {"text": "Hello", "abandon": True}) == ["Hello"]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs a named pipe")
def test_neither_the_reply_nor_the_next_turn_waits_for_the_audit(server):
    audit = server.data / "audit.jsonl"
    os.mkfifo(audit)  # Writing blocks until the test reads.
    server.reply("/chats/ada", {"text": "Hi"})
    server.reply("/chats/ada", {"text": "Again"})
    assert json.loads(audit.read_text().splitlines()[0])["answer"] == "All done"
