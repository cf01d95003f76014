"""A package index on 127.0.0.1, with wheels that the tests make up."""

import base64
import hashlib
import http.server
import io
import os
import random
import re
import threading
import zipfile
from contextlib import contextmanager
from urllib.parse import urlsplit

MODULE = "class Args:\n    first = 1\n\n    def run(self):\n        return self.first\n"


def make_wheel(version, files=(), *, package="pkg", tampered=(), binary=0):
    """Build a wheel. `tampered` files differ from their RECORD; `binary` is a library's size."""
    files = {
        f"{package}/__init__.py": "",
        f"{package}/_C.abi3.so": random.Random(0).randbytes(binary),
        f"{package}/mod.py": MODULE,
        **dict(files),
    }
    stream, rows = io.BytesIO(), []
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for path, text in files.items():
            content = text.encode() if isinstance(text, str) else text
            digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=")
            rows.append(f"{path},sha256={digest.decode()},{len(content)}\n")
            archive.writestr(path, dict(tampered).get(path, content))
        record = f"{package}-{version}.dist-info/RECORD"
        archive.writestr(record, "".join([*rows, f"{record},,\n"]))
    return stream.getvalue()


class Index(http.server.ThreadingHTTPServer):
    """An index that is also a proxy for itself.

    `ranges` is True, False, or the status with which range requests are refused.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.wheels, self.yanked, self.requests = {}, set(), []
        self.ranges, self.login, self.cut_offs, self.sent = True, None, 0, 0
        self.on_download = lambda: None
        self.yank_attribute = "data-yanked=old"
        self.failures = {}  # by the end of a path: the (status, headers) of its next responses

    def publish(self, version, files=(), *, package="pkg", **options):
        name = f"{package}-{version}-py3-none-any.whl"
        self.wheels[name] = make_wheel(version, files, package=package, **options)
        return name

    def handle_error(self, request, client_address):
        pass  # a client that has what it needs hangs up


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        index, name = self.server, urlsplit(self.path).path.strip("/").rpartition("/")[2]
        index.requests.append(self.path)
        login = base64.b64decode(self.headers.get("Authorization", " ").split(" ")[1]).decode()
        if index.login and login != index.login:
            self._send(401, b"")
        elif index.failures.get(name):
            status, headers = index.failures[name].pop(0)
            self._send(status, b"", headers)
        elif name in index.wheels:
            index.on_download()
            self._send_wheel(index.wheels[name])
        else:
            links = (
                f'<a href="/files/{file}" {index.yank_attribute if file in index.yanked else ""}>'
                f"{file}</a>"
                for file in index.wheels
                if file.startswith(f"{name}-")
            )
            self._send(200, "".join(links).encode(), {"Content-Type": "text/html"})

    def _send_wheel(self, wheel):
        index, asked = self.server, re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")
        status, body, headers = 200, wheel, {}
        if asked and index.ranges is True:
            status, body = 206, wheel[int(asked[1]) : int(asked[2]) + 1]
            headers = {"Content-Range": f"bytes {asked[1]}-{asked[2]}/{len(wheel)}"}
        elif asked and index.ranges:
            status, body = index.ranges, b""
        if index.cut_offs and len(body) > 1:
            index.cut_offs -= 1
            headers["Content-Length"], body = len(body), body[: len(body) // 2]
        index.sent += len(body)
        self._send(status, body, headers)

    def _send(self, status, body, headers=()):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(monkeypatch, tls=None):
    """Run an index, and configure pip to use only that one."""
    with Index() as index:
        if tls:
            index.socket = tls.wrap_socket(index.socket, server_side=True)
            index.url = index.url.replace("http", "https")
        for name in [name for name in os.environ if re.match("pip_|uv_|.*_proxy", name, re.I)]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
        monkeypatch.setenv("PIP_RETRIES", "1")
        monkeypatch.setenv("PIP_INDEX_URL", f"{index.url}/simple")
        threading.Thread(target=index.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield index
        finally:
            index.shutdown()
