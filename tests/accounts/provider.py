"""A minimal OpenID Connect provider on loopback. It authenticates every request as the user in `claims`."""

import base64
import hashlib
import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import jwt

SECRET = "a client secret of thirty-two bytes"
SIGNING_KEY = jwt.Key.load(SECRET, "HS256")


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def send_json(self, status, body=None, **headers):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def do_GET(self):
        provider, url = self.server, urlsplit(self.path)
        if provider.is_down:
            self.send_json(503)
        elif url.path == "/authorization":
            provider.authorization_params = params = dict(parse_qsl(url.query))
            self.send_json(
                302, Location=f"{params['redirect_uri']}?{urlencode({'code': 'c', 'state': params['state']})}"
            )
        elif url.path == "/userinfo":
            self.send_json(200, provider.claims)
        else:
            endpoints = {
                f"{name}_endpoint": f"{provider.url}/{name}" for name in ("authorization", "token", "userinfo")
            }
            self.send_json(200, {"issuer": provider.url, "jwks_uri": f"{provider.url}/keys", **endpoints})

    def do_POST(self):
        provider, form = self.server, dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        challenge = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).rstrip(b"=")
        if (form["client_secret"], challenge.decode()) != (SECRET, provider.authorization_params["code_challenge"]):
            return self.send_json(400, {"error": "invalid_grant"})
        now = int(time.time())
        claims = {"iss": provider.url, "aud": form["client_id"], "iat": now, "exp": now + 60, **provider.claims}
        return self.send_json(
            200, {"access_token": "provider-token", "id_token": jwt.encode(claims, SIGNING_KEY, "HS256")}
        )


@contextmanager
def serve_provider():
    with HTTPServer(("127.0.0.1", 0), Handler) as provider:
        provider.url, provider.is_down = f"http://127.0.0.1:{provider.server_port}", False
        threading.Thread(target=provider.serve_forever, args=(0.01,), daemon=True).start()
        yield provider
        provider.shutdown()
