"""A local HTTP server that passes requests on, or answers them, as a test says."""
import contextlib
import http.client
import http.server
import ssl
import threading
import urllib.parse


def forward(server, request):
    """The status and the body that the real server gives."""
    connection = http.client.HTTPConnection("127.0.0.1", server.http)
    connection.request("POST", request.path, request.body, dict(request.headers))
    with contextlib.closing(connection), connection.getresponse() as reply:
        return reply.status, reply.read()


@contextlib.contextmanager
def relay(answer, certificate=None):
    """Gives its URL. `answer` takes a request, and returns a status and a body, or None to hang up."""
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            self.body = self.rfile.read(int(self.headers["Content-Length"]))
            self.query = dict(urllib.parse.parse_qsl(urllib.parse.urlsplit(self.path).query))
            self.sql = self.query.get("query") or self.body.decode(errors="replace")
            with contextlib.suppress(OSError, http.client.HTTPException):
                reply = answer(self)
                if reply:
                    self.send_response(reply[0])
                    self.send_header("Content-Length", str(len(reply[1])))
                    self.end_headers()
                    self.wfile.write(reply[1])

        def log_message(self, *args):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield f"{'https' if certificate else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
