"""`huggingface:` in a model file. The hub is a mock on the loopback interface."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from harness import BUILD, run_for_error, run_for_json
from training_fixtures import make_train_command, write_text

CONFIG = {"model_type": "llama", "num_hidden_layers": 2, "hidden_size": 64, "vocab_size": 100,
          "num_attention_heads": 4, "num_key_value_heads": 2, "intermediate_size": 128,
          "head_dim": None, "max_position_embeddings": 131072}
LAYER = 2 * 64 * 16 * (4 + 2) + 3 * 64 * 128 + 2 * 64
PARAMETERS = 2 * LAYER + 2 * 100 * 64 + 64
HAS_LIBCURL = (BUILD / "modules/.libs/download-http.so").exists()
needs_libcurl = pytest.mark.skipif(not HAS_LIBCURL and "CI" not in os.environ, reason="no libcurl")


class Hub(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.redirects = {}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers["Authorization"]))
        location = self.server.redirects.get(self.path)
        if location:
            self.send_response(302)
            self.send_header("Location", location)
        else:
            self.send_response(200 if self.path.startswith("/org/") else 404)
        self.end_headers()
        self.wfile.write(b"" if location else json.dumps(CONFIG).encode())

    def log_message(self, format, *args):
        pass


def serve_hub():
    with Hub() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


hub = pytest.fixture(serve_hub, name="hub")
mirror = pytest.fixture(serve_hub, name="mirror")


def make_hub_command(directory, name, extra_lines=""):
    model = write_text(directory / "model.yaml", f"huggingface: {name}\n{extra_lines}")
    return make_train_command(model)


def make_environment(directory, hub, **variables):
    inherited = {key: value for key, value in os.environ.items()
                 if not key.startswith(("HF_", "HUGGINGFACE_"))}
    return {**inherited, "HF_HOME": str(directory), "HF_ENDPOINT": hub.url, "no_proxy": "127.0.0.1",
            **variables}


@needs_libcurl
def test_download_sends_the_token_and_applies_overrides(tmp_path, hub):
    result = run_for_json(
        *make_hub_command(tmp_path, "org/tiny", "overrides: {num_layers: 3, seq_length: 32}"),
        env=make_environment(tmp_path, hub, HF_TOKEN="made-up"))
    assert hub.requests == [("/org/tiny/resolve/main/config.json", "Bearer made-up")]
    assert result["results"]["workload"]["parameters"] == PARAMETERS + LAYER
    assert result["graph"]["components"]["workload"]["seq_length"] == 32
    assert "made-up" not in json.dumps(result)


@needs_libcurl
def test_token_is_not_sent_to_another_host(tmp_path, hub, mirror):
    hub.redirects = {"/org/tiny/resolve/main/config.json": "/org/renamed",
                     "/org/renamed": f"{mirror.url}/org/blob"}
    result = run_for_json(*make_hub_command(tmp_path, "org/tiny"),
                          env=make_environment(tmp_path, hub, HF_TOKEN="made-up"))
    assert [token for _, token in hub.requests] == ["Bearer made-up"] * 2
    assert mirror.requests == [("/org/blob", None)]
    assert result["graph"]["components"]["workload"]["seq_length"] == 4096


def test_local_path_and_cache_take_precedence_over_the_hub(tmp_path, hub):
    cached = tmp_path / "hub/models--org--tiny"
    for directory in (cached / "snapshots/c0ffee", cached / "refs", tmp_path / "local"):
        directory.mkdir(parents=True)
        (directory / "config.json").write_text(json.dumps(CONFIG))
    (cached / "refs/main").write_text("c0ffee\n")
    environment = make_environment(tmp_path, hub)
    for name in ("org/tiny", "local", "local/config.json"):
        result = run_for_json(*make_hub_command(tmp_path, name), env=environment)
        assert result["results"]["workload"]["parameters"] == PARAMETERS
    assert hub.requests == []


def test_unavailable_model_is_rejected(tmp_path, hub):
    def get_error(name, extra_lines="", **variables):
        return run_for_error(2, *make_hub_command(tmp_path, name, extra_lines),
                             env=make_environment(tmp_path, hub, **variables))

    (tmp_path / "mamba.json").write_text(json.dumps({**CONFIG, "model_type": "mamba"}))
    assert "model_type is 'mamba'" in get_error("mamba.json")
    assert "HF_HUB_OFFLINE" in get_error("org/tiny", HF_HUB_OFFLINE="1")
    assert "must be Org/Name" in get_error("org/../tiny?x")
    assert "put it under overrides" in get_error("org/tiny", "num_layers: 2")
    assert hub.requests == []
    assert ("404" if HAS_LIBCURL else "libcurl") in get_error("nobody/tiny")
