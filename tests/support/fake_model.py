"""An OpenAI-compatible endpoint on loopback with scripted responses."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

API_KEY = "sk-fake-key-that-no-log-may-hold"


class FakeResponse(NamedTuple):
    body: object
    status: int = 200
    headers: dict = {}


def build_chat_response(content, finish_reason="stop"):
    text = content if isinstance(content, str) else json.dumps(content)
    return FakeResponse(
        {"choices": [{"message": {"role": "assistant", "content": text}, "finish_reason": finish_reason}]}
    )


def build_summary_response(text="The team capped travel.", **parts):
    return build_chat_response(
        {"summary": text, "topics": ["travel"], "decisions": [], "open_questions": [], "action_items": []} | parts
    )


def build_error_response(status, message=f"A provider's words, with {API_KEY} in them", **details):
    return FakeResponse({"error": {"message": message, **details}}, status, {"retry-after-ms": "1"})


TRUNCATED_RESPONSE = build_chat_response('{"summary": "The team cap', "length")
CONTEXT_OVERFLOW_RESPONSE = build_error_response(
    400, "The request is over the limit.", type="exceed_context_size_error"
)
# Holds the connection open until the endpoint is closed.
NO_RESPONSE = FakeResponse(None)


class ChatRequest(NamedTuple):
    headers: dict
    body: dict

    @property
    def instructions(self):
        return self.body["messages"][0]["content"]

    @property
    def text(self):
        return self.body["messages"][1]["content"]

    @property
    def data(self):
        return json.loads(self.text)


class _RequestHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        headers = {name.lower(): value for name, value in self.headers.items()}
        response = self.server.handle_parsed_request(self.server.parse_request(headers, body))
        if response is NO_RESPONSE:
            self.server.closing.wait()
            return
        content = (response.body if isinstance(response.body, str) else json.dumps(response.body)).encode()
        with suppress(ConnectionError):
            self.send_response(response.status)
            headers = {"Content-Type": "application/json", "Content-Length": len(content), **response.headers}
            for name, value in headers.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *_):
        pass


class FakeEndpoint(ThreadingHTTPServer):
    """A context manager that serves HTTP. `parse_request(headers, body)` builds the items of `requests`."""

    def __init__(self, parse_request, response):
        super().__init__(("127.0.0.1", 0), _RequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.parse_request, self.requests, self.responses = parse_request, [], [response]
        self.closing = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def set_responses(self, *responses):
        """Set the next responses: each a `FakeResponse`, or a function of the request. The last one repeats."""
        self.responses = list(responses)

    def handle_parsed_request(self, request):
        self.requests.append(request)
        response = self.responses.pop(0) if len(self.responses) > 1 else self.responses[0]
        return response(request) if callable(response) else response


@contextmanager
def serve_fake_model(settings):
    with FakeEndpoint(lambda headers, body: ChatRequest(headers, json.loads(body)), build_summary_response()) as model:
        settings.AUDINOTE_LLM_URL, settings.AUDINOTE_LLM_MODEL = model.url, "fake"
        settings.AUDINOTE_LLM_API_KEY = API_KEY
        yield model
