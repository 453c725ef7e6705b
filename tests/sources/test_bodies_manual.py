"""The manual's lines for logging, run with the real SDKs against a local server."""

import json
import re
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

import bodies
from cachegap import load
from cachegap.resources import ROOT

PAGE = (ROOT / "book" / "manual" / "bodies.md").read_text(encoding="utf-8")
LOGGER, *CALLS = re.findall(r"```py\n(.*?)```", PAGE, re.DOTALL)
APIS = {
    "/v1/messages": "messages",
    "/v1/chat/completions": "chat",
    "/v1/responses": "responses",
}


@pytest.fixture
def received(monkeypatch):
    """The bodies that reach a server, to which both SDKs are pointed."""
    requests = []

    class Provider(BaseHTTPRequestHandler):
        def do_POST(self):
            sent = self.rfile.read(int(self.headers["Content-Length"]))
            requests.append(json.loads(sent))
            reply = bodies.response(
                APIS[self.path], len(requests), len(sent) // 4, 0, 0
            )
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

    with HTTPServer(("127.0.0.1", 0), Provider) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("ANTHROPIC_BASE_URL", address)
        monkeypatch.setenv("OPENAI_BASE_URL", f"{address}/v1")
        monkeypatch.setenv("ANTHROPIC_API_KEY", "none")
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield requests
        server.shutdown()


def said(api, response):
    """The SDK's own objects, which applications put straight into the history."""
    if api == "messages":
        return [{"role": "assistant", "content": response.content}]
    return [response.choices[0].message] if api == "chat" else response.output


@pytest.mark.parametrize(
    ("api", "code"), list(zip(APIS.values(), CALLS, strict=True)), ids=APIS.values()
)
def test_the_logged_calls_show_a_clock(api, code, received, tmp_path, monkeypatch):
    (tmp_path / "logged.py").write_text(LOGGER)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    messages = []
    for turn in range(3):
        messages.append({"role": "user", "content": f"Is row {turn} ripe? " * 5})
        names = {"rules": f"It is 09:0{turn}. {'Be brief. ' * 900}"}
        names["messages"] = messages
        exec(code, names)
        messages += said(api, names["response"])
    del sys.modules["logged"]
    lines = (tmp_path / "calls.jsonl").read_text().splitlines()
    assert [json.loads(line)["request"] for line in lines] == received
    rows = load("calls.jsonl").requests
    assert rows["session"].nunique() == 1
    assert rows["output"].tolist() == [150] * 3
    faults = [fault.split(":")[:2] for fault in rows["faults"]]
    assert faults == [["none"], ["system", "clock"], ["system", "clock"]]
