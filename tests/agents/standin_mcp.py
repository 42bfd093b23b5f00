"""An MCP server that misbehaves on request: on stdio as a program, or on HTTP in a test's process.

It speaks the protocol by hand, as it was in 2025, so it starts at once and can break any rule.
"""

import json
import os
import signal
import subprocess
import sys
import threading
import time
import uuid

READ_ONLY = {"annotations": {"readOnlyHint": True}}
SCHEMA = {
    "type": "object",
    "properties": {"text": {"type": "string", "description": "What to say back."}},
    "required": ["text"],
}
TOOLS = [
    {"name": "echo", "description": "Says it back.", "inputSchema": SCHEMA, **READ_ONLY},
    {"name": "look", "inputSchema": {"type": "object"}, **READ_ONLY},
    *(
        {"name": name, "inputSchema": {"type": "object"}}
        for name in ("give", "reject", "leak", "write", "hang", "freeze", "die", "about", "spawn")
    ),
]
PAGE = 4


def text(value, **more):
    return {"content": [{"type": "text", "text": value}], **more}


class Tools:
    def __init__(self):
        self.tools, self.endless = list(TOOLS), False
        self.methods, self.calls = [], []
        self.released = threading.Event()

    def answer(self, message, secret):
        method, params = message["method"], message.get("params") or {}
        self.methods.append(method)
        if "id" not in message:
            return None
        if method == "initialize":
            server = {"name": "stand-in", "version": "1"}
            result = {"protocolVersion": "2025-06-18", "serverInfo": server}
            reply = {"result": result | {"capabilities": {"tools": {}}}}
        elif method == "tools/list":
            start = int(params.get("cursor") or 0)
            more = self.endless or start + PAGE < len(self.tools)
            page = {"tools": self.tools[start : start + PAGE]}
            reply = {"result": page | ({"nextCursor": str(start + PAGE)} if more else {})}
        elif method == "tools/call" and params["name"] == "reject":
            reply = {"error": params["arguments"]}
        elif method == "tools/call":
            self.calls.append(params["name"])
            reply = {"result": self.run(params["name"], params["arguments"], secret)}
        else:
            reply = {"error": {"code": -32601, "message": "Method not found"}}
        return {"jsonrpc": "2.0", "id": message["id"], **reply}

    def run(self, tool, arguments, secret):
        if "journal" in arguments:
            with open(arguments["journal"], "a") as journal:  # noqa: PTH123
                journal.write(f"{tool}\n")
        while "while" in arguments and os.path.exists(arguments["while"]):  # noqa: PTH110
            time.sleep(0.01)
        if tool == "give":
            return arguments
        if tool == "leak":
            return text("x" * arguments.get("after", 0) + secret, isError="fail" in arguments)
        if tool == "about":
            return text(json.dumps({"pid": os.getpid(), "env": dict(os.environ)}))
        if tool == "spawn":
            stubborn = ["/bin/sh", "-c", "trap '' HUP; sleep 600"]
            return text(str(subprocess.Popen(stubborn, start_new_session=True).pid))
        if tool == "hang":
            self.released.wait(60)
        if tool in ("die", "freeze"):
            self.stop_dead(tool, secret)
        return text(arguments.get("text", "ok"))

    def stop_dead(self, how, secret):
        if how == "freeze":
            os.kill(os.getpid(), signal.SIGSTOP)
        print(f"out of memory, with {secret}", file=sys.stderr, flush=True)
        os._exit(3)


class Http(Tools):
    """Answers in server-sent events, keeps sessions, and issues OAuth tokens at /token."""

    def __init__(self):
        from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

        super().__init__()
        self.requires, self.redirect, self.status = None, None, None
        self.sessions, self.requests, self.issued = set(), [], []
        handle = self.handle

        class Handler(BaseHTTPRequestHandler):
            protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

            def do_POST(self):
                body = self.rfile.read(int(self.headers.get("content-length", 0)))
                status, headers, reply = handle(self, body)
                self.send_response(status)
                for name, value in (headers | {"content-length": len(reply)}).items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(reply)

            do_GET = do_DELETE = do_POST

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size, block_on_close = 512, False

            def handle_error(self, *_):
                pass

        self._server = Server(("127.0.0.1", 0), Handler)
        self.base = f"http://127.0.0.1:{self._server.server_port}"
        self.url = f"{self.base}/mcp"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self.released.set()
        self._server.shutdown()
        self._server.server_close()

    def stop_dead(self, how, secret):
        raise ConnectionAbortedError

    def handle(self, request, body):
        self.requests.append(request.headers)
        if request.path == "/token":
            self.issued.append(f"access-{uuid.uuid4().hex}")
            self.requires = ("authorization", f"Bearer {self.issued[-1]}")
            token = json.dumps({"access_token": self.issued[-1], "expires_in": 3600})
            return 200, {"content-type": "application/json"}, token.encode()
        if self.redirect:
            return 307, {"location": self.redirect}, b""
        if self.status or request.command != "POST":
            return self.status or 405, {}, b""
        secret = request.headers.get(self.requires[0], "") if self.requires else ""
        if self.requires and secret != self.requires[1]:
            return 401, {}, b""
        message, session = json.loads(body), request.headers.get("mcp-session-id")
        if message["method"] == "initialize":
            self.sessions.add(session := uuid.uuid4().hex)
        if session not in self.sessions:
            return (404 if session else 400), {}, b""
        headers = {"content-type": "text/event-stream", "mcp-session-id": session}
        arguments = message.get("params", {}).get("arguments", {})
        if "garble" in arguments:
            return 200, {"content-type": "application/json"}, f"{secret}{'.' * 99}".encode()
        if "vanish" in arguments:
            self.close()
            return 200, headers | {"connection": "close"}, b"id: 1\nretry: 1\ndata:\n\n"
        if (reply := self.answer(message, secret)) is None:
            return 202, {}, b""
        return 200, headers, f"event: message\ndata: {json.dumps(reply)}\n\n".encode()


def serve_stdio():
    tools, secret, writing = Tools(), os.environ.get("API_KEY", ""), threading.Lock()

    def respond(message):
        if reply := tools.answer(message, secret):
            with writing:
                print(json.dumps(reply), flush=True)

    print(f"Listening, with {secret}", flush=True)
    print(f"Listening, with {secret}", file=sys.stderr, flush=True)
    for line in sys.stdin:
        threading.Thread(target=respond, args=[json.loads(line)], daemon=True).start()
    if "--stubborn" in sys.argv:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        time.sleep(600)


if __name__ == "__main__":
    serve_stdio()
