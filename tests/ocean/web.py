"""Small HTTP servers on loopback."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Hangup(Exception):
    """Close the connection with no answer."""


class Server:
    """A subclass gives `answer(method, target, headers, body) -> (status, bytes)`."""

    def __init__(self):
        owner = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                try:
                    status, content = owner.answer(self.command, self.path, self.headers, body)
                except Hangup:
                    return
                self.send_response(status)
                self.send_header("Content-Length", str(len(content)))
                self.end_headers()
                self.wfile.write(content)

            do_POST = do_PUT = do_DELETE = do_GET

            def log_message(self, *arguments):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()


class WebFolder(Server):
    """Serves GET to anyone, and takes PUT and DELETE with the credential."""

    credential = "Bearer upload-credential-CANARY"

    def __init__(self):
        super().__init__()
        self.files = {}

    def put(self, path, content):
        self.files[path] = content
        return self.url + path

    def answer(self, method, target, headers, body):
        path = target.partition("?")[0]
        if method == "GET":
            return (200, self.files[path]) if path in self.files else (404, b"")
        if headers["Authorization"] != self.credential:
            return 401, b""
        if method == "PUT":
            self.files[path] = body
        else:
            del self.files[path]
        return 201, b""
