"""A Chat Completions server on loopback that plays a script, faults included."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import urlsplit


def is_loopback(url):
    return urlsplit(url).hostname in ("127.0.0.1", "::1", "localhost")


def refusal(status, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return status, {"content-type": "application/json", **headers}, '{"error": {"message": "no"}}'


def streamed(*deltas, finish, dropped=False):
    """With no `finish` the stream just ends, or is `dropped` short of its declared length."""
    choices = [{"delta": {"role": "assistant", **delta}} for delta in deltas]
    choices += [{"delta": {}, "finish_reason": finish}] if finish else []
    head = {"id": "c", "object": "chat.completion.chunk", "created": 0, "model": "mock"}
    lines = [json.dumps({**head, "choices": [{"index": 0, **each}]}) for each in choices]
    body = "".join(f"data: {line}\n\n" for line in [*lines, *(["[DONE]"] if finish else [])])
    length = {"content-length": str(len(body) + 1)} if dropped else {}
    return 200, {"content-type": "text/event-stream", **length}, body


def call(index, name, arguments):
    function = {"name": name, "arguments": arguments}
    whole = {"index": index, "id": f"call_{index}", "type": "function", "function": function}
    return {"tool_calls": [whole]}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = self.rfile.read(int(self.headers["content-length"]))
        self.server.requests.append(json.loads(request))
        status, headers, body = self.server.script.pop(0)
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *args):
        pass


class MockModel(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.script, self.requests = [], []
        self.thread = threading.Thread(target=self.serve_forever, args=[0.01])
        self.thread.start()

    def __exit__(self, *error):
        self.shutdown()
        self.thread.join()
        self.server_close()
