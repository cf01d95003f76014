"""A stand-in for SGLang's HTTP server. Its time is computed, so tests need no real speed."""

import json
import threading
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

FIELD = "speculative_disable_batch_threshold"


def step_seconds(batch, drafting):
    """At 3 tokens a drafted step, speculation is faster up to a batch of 11, and slower from 12."""
    return 0.010 + 0.003 * batch if drafting else 0.0125 + 0.0002 * batch


@dataclass
class MockSGLang:
    version: tuple = (1, 0, 1)
    launched_with: int = 7
    cap: int = 16
    ranks: int = 1
    fits: int = 10**6  # requests that the KV cache holds at once
    accepted: int = 3
    others: int = 0
    api_key: str | None = None
    admin_key: str | None = None
    has_tokenizer: bool = True
    skipped_warm_up: bool = False
    patched: bool = True
    obeys: bool = True  # whether the worker follows the threshold that the scheduler reports
    step_seconds: object = step_seconds
    overrides: dict = field(default_factory=dict)  # path: (status, body)
    on_generate: object = None
    pause: float = 0  # real seconds between events, for a client that reads the real clock

    def __enter__(self):
        self.threshold = self.launched_with
        self.generated, self.authorizations = [], []
        self.awake = threading.Event()
        self._barriers, self._lock = {}, threading.Lock()
        self._http = _Server(("127.0.0.1", 0), _Handler)
        self._http.mock = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *error):
        self._http.shutdown()
        self._http.server_close()

    @property
    def runs(self):
        """Each batch that was sent, in order, as its threshold and its requests."""
        runs = defaultdict(list)
        for threshold, body in self.generated:
            runs[threshold, body["extra_key"]].append(body)
        return [(threshold, bodies) for (threshold, _), bodies in runs.items()]

    def answer(self, path, body, authorization):
        self.authorizations.append(authorization)
        key = (path == "/set_internal_state" and self.admin_key) or self.api_key
        if key and authorization != f"Bearer {key}":
            return 401, {"error": "Unauthorized"}
        if path in self.overrides:
            return self.overrides[path]
        old = self.version < (0, 5, 6)
        if path == "/health_generate":
            self.awake.set()
        if self.skipped_warm_up:
            self.awake.wait(60)
        if path == ("/get_server_info" if old else "/server_info"):
            return 200, self._info(old)
        if path == "/get_load" and old:
            return 200, [{"num_reqs": self.others}]
        if path == "/v1/loads" and not old:
            return 200, {"loads": [{"num_running_reqs": self.others, "num_waiting_reqs": 0}]}
        if path == "/v1/tokenize" and self.version >= (0, 5, 12):
            return 200, {"tokens": list(json.dumps(body["messages"]).encode())}
        if path == "/set_internal_state":
            value = body["server_args"][FIELD]
            self.threshold = "auto" if value == -2 else value
            return 200, [True] * self.ranks
        if path == "/generate":
            self.generated.append((self.threshold, body))
            return (self.on_generate and self.on_generate()) or (200, self.stream(body))
        return 404, {"detail": "Not Found"}

    def _info(self, old):
        state = {FIELD: self.threshold} if self.patched else {}
        if self.threshold == "auto":
            state["spec_disable"] = {"threshold": 11, "drafting": False, "skipped_steps": 1200}
        if not old:
            state["effective_max_running_requests_per_dp"] = self.cap
        return {
            "version": ".".join(map(str, self.version)),
            "model_path": "mock-model",
            "speculative_algorithm": "EAGLE3",
            "api_key": self.api_key,
            "admin_api_key": self.admin_key,
            "max_running_requests": self.cap if old else None,
            "max_req_input_len": 250,
            "skip_tokenizer_init": not self.has_tokenizer,
            "internal_states": [state] * self.ranks,
        } | ({FIELD: self.launched_with} if self.patched else {})

    def stream(self, body):
        """Waits for the rank's whole batch, so a client that queues its requests gets nowhere."""
        batch = int(body["extra_key"].rpartition("-")[2])
        rank = body.get("routed_dp_rank" if self.version >= (0, 5, 11) else "data_parallel_rank")
        with self._lock:
            barrier = self._barriers.setdefault((body["extra_key"], rank), threading.Barrier(batch))
        place = barrier.wait(60)
        drafting = not self.obeys or self.threshold == 0 or batch <= self.threshold
        gain, seconds = self.accepted if drafting else 1, self.step_seconds(batch, drafting)
        start, length = 1000 * (place // self.fits), body["sampling_params"]["max_new_tokens"]
        for step, tokens in enumerate([*range(1, length, gain), length]):
            meta = {"completion_tokens": tokens, "mock_seconds": start + step * seconds}
            if tokens == length:
                meta |= {"finish_reason": {"type": "length"}, "spec_verify_ct": step}
            yield b"data: %s\n\n" % json.dumps({"meta_info": meta}).encode()
        yield b"data: [DONE]\n\n"


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, body = self.server.mock.answer(
            self.path.partition("?")[0], sent and json.loads(sent), self.headers["Authorization"]
        )
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        if isinstance(body, dict | list):
            body = json.dumps(body).encode()
        with suppress(ConnectionError):  # a client that met an error hangs up
            if self.server.mock.pause and not isinstance(body, bytes):
                for event in body:
                    self.wfile.write(event)
                    time.sleep(self.server.mock.pause)
            else:
                self.wfile.write(body if isinstance(body, bytes) else b"".join(body))

    do_POST = do_GET

    def log_message(self, *arguments):
        pass
