"""Minimal clients for each transport, on keep-alive connections, so that the timings are the server's."""

import json
import socket
import subprocess
import time
from typing import IO, Any, NamedTuple, Self

from benchmarks.installation import AUDINOTE_EXECUTABLE

MCP_2025, MCP_2026 = "2025-11-25", "2026-07-28"


class HttpResponse(NamedTuple):
    status: int
    headers: dict[str, str]
    body: bytes


class HttpConnection:
    def __init__(self, port: int, secret: str = "") -> None:
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=60)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.stream = self.socket.makefile("rb")
        self.headers = {"Host": f"localhost:{port}", "Content-Type": "application/json"}
        if secret:
            self.headers["Authorization"] = f"Bearer {secret}"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.stream.close()
        self.socket.close()

    def request(self, method: str, path: str, body: bytes = b"", headers: dict[str, str] | None = None) -> HttpResponse:
        """Send a request and read the response. A chunked body is left unread in `stream`."""
        request_headers = self.headers | {"Content-Length": str(len(body))} | (headers or {})
        head = "".join(f"{name}: {value}\r\n" for name, value in request_headers.items())
        self.socket.sendall(f"{method} {path} HTTP/1.1\r\n{head}\r\n".encode() + body)
        if not (status := self.stream.readline()):
            raise ConnectionResetError
        response_headers = {}
        while line := self.stream.readline().strip():
            name, _, value = line.decode().partition(":")
            response_headers[name.lower()] = value.strip()
        length = int(response_headers.get("content-length", 0))
        if len(content := self.stream.read(length)) < length:
            raise ConnectionResetError
        return HttpResponse(int(status.split()[1]), response_headers, content)


def _build_request(method: str, **params: object) -> bytes:
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()


class HttpClient(HttpConnection):
    """An MCP client over Streamable HTTP, and the base class for the other transports."""

    def send_call(self, name: str, arguments: dict[str, Any]) -> bytes:
        headers = {"Accept": "application/json, text/event-stream", "MCP-Protocol-Version": MCP_2025}
        return self.request("POST", "/mcp", _build_request("tools/call", name=name, arguments=arguments), headers).body

    def time_call(self, name: str, arguments: dict[str, Any]) -> tuple[float, dict[str, Any]]:
        """Return the milliseconds until the last byte, and the result. Raise `RuntimeError` if the call fails."""
        started = time.perf_counter()
        body = self.send_call(name, arguments)
        elapsed_ms = (time.perf_counter() - started) * 1000
        response = json.loads(body)
        result = response.get("result", response)
        if "structuredContent" not in result or result.get("isError"):
            raise RuntimeError(f"{name} failed: {body[:300]!r}")
        return elapsed_ms, result["structuredContent"]

    def call(self, tool: str, /, **arguments: Any) -> dict[str, Any]:
        return self.time_call(tool, arguments)[1]


class ModernHttpClient(HttpClient):
    def send_call(self, name: str, arguments: dict[str, Any]) -> bytes:
        meta = {"io.modelcontextprotocol/protocolVersion": MCP_2026, "io.modelcontextprotocol/clientCapabilities": {}}
        headers = {"Accept": "*/*", "MCP-Protocol-Version": MCP_2026, "Mcp-Method": "tools/call", "Mcp-Name": name}
        body = _build_request("tools/call", name=name, arguments=arguments, _meta=meta)
        return self.request("POST", "/mcp", body, headers).body


class RestClient(HttpClient):
    def send_call(self, name: str, arguments: dict[str, Any]) -> bytes:
        return self.request("POST", f"/mcp/actions/{name}", json.dumps(arguments).encode()).body


def _read_event_data(stream: IO[bytes]) -> bytes:
    # Each event is one chunk, so a data line is never split by a chunk's size line.
    return next(line for line in stream if line.startswith(b"data: ")).removeprefix(b"data: ").strip()


class SseClient(HttpClient):
    def __init__(self, port: int, secret: str) -> None:
        super().__init__(port, secret)
        self.port, self.secret = port, secret
        self._open_stream()

    def _open_stream(self) -> None:
        self.events, self.received_bytes = HttpConnection(self.port, self.secret), 0
        if (status := self.events.request("GET", "/mcp/sse").status) != 200:
            raise RuntimeError(f"GET /mcp/sse returned status {status}.")
        self.endpoint = _read_event_data(self.events.stream).decode()

    def close(self) -> None:
        self.events.close()
        super().close()

    def time_call(self, name: str, arguments: dict[str, Any]) -> tuple[float, dict[str, Any]]:
        # The server closes a stream after 8 MiB.
        if self.received_bytes > 7 * 2**20:
            self.events.close()
            self._open_stream()
        return super().time_call(name, arguments)

    def send_call(self, name: str, arguments: dict[str, Any]) -> bytes:
        response = self.request("POST", self.endpoint, _build_request("tools/call", name=name, arguments=arguments))
        body = _read_event_data(self.events.stream) if response.status == 202 else response.body
        self.received_bytes += len(body)
        return body


class StdioClient(HttpClient):
    def __init__(self, port: int, secret: str) -> None:
        settings = {"AUDINOTE_MCP_URL": f"http://localhost:{port}/mcp", "AUDINOTE_MCP_API_KEY": secret}
        program = AUDINOTE_EXECUTABLE.with_name("audinote-mcp")
        self.bridge = subprocess.Popen([program], env=settings, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        info = {"name": "benchmark", "version": "1"}
        self._send_message(_build_request("initialize", protocolVersion=MCP_2025, capabilities={}, clientInfo=info))

    def _send_message(self, message: bytes) -> bytes:
        assert self.bridge.stdin and self.bridge.stdout  # noqa: PT018
        self.bridge.stdin.write(message + b"\n")
        self.bridge.stdin.flush()
        return self.bridge.stdout.readline()

    def close(self) -> None:
        self.bridge.communicate()

    def send_call(self, name: str, arguments: dict[str, Any]) -> bytes:
        return self._send_message(_build_request("tools/call", name=name, arguments=arguments))
