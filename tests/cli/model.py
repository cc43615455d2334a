"""A model server on loopback, which can be made to hold its replies."""

import json
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Lock, Thread


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        model = self.server
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with model.lock:
            model.requests.append(request)
            held = model.prompt_replies is not None and len(model.requests) > model.prompt_replies
            deltas = (
                model.script.pop(0)
                if model.script
                else [{"content": "Looks "}, {"content": "fine."}]
            )
        if held:
            model.released.wait()
        finish = "tool_calls" if "tool_calls" in deltas[0] else "stop"
        choices = [{"delta": each} for each in deltas] + [{"delta": {}, "finish_reason": finish}]
        head = {"id": "c", "object": "chat.completion.chunk", "created": 0, "model": "mock"}
        events = [json.dumps(head | {"choices": [{"index": 0} | each]}) for each in choices]
        with suppress(OSError):  # The client may have been killed.
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            self.wfile.write("".join(f"data: {each}\n\n" for each in [*events, "[DONE]"]).encode())

    def log_message(self, *arguments):
        pass


class Model(ThreadingHTTPServer):
    prompt_replies = None  # How many requests are answered before the rest wait for `released`.

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests, self.script = [], []
        self.lock, self.released = Lock(), Event()
        Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def call_tool(self, name, **arguments):
        function = {"name": name, "arguments": json.dumps(arguments)}
        call = {"index": 0, "id": "call", "type": "function", "function": function}
        self.script.append([{"tool_calls": [call]}])

    def __exit__(self, *error):
        self.released.set()
        self.shutdown()
        self.server_close()
