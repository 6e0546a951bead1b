"""A make-believe internet. Whatever address is dialled, only one site on loopback is ever reached."""

import contextlib
import gzip
import socket
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import httpcore
import trustme

PUBLIC, SECOND, SILENT = "93.184.216.34", "93.184.216.35", "93.184.216.36"
NAMES = {
    "shop.test": [PUBLIC],
    "cdn.shop.test": [PUBLIC],
    "other.test": [SECOND],
    "backup.test": [SILENT, PUBLIC],
    "intranet.test": ["10.0.0.5"],
    "mixed.test": [PUBLIC, "10.0.0.5"],
    "mapped.test": ["::ffff:10.0.0.5"],
}


class Network:
    """`ports` gives the site's own port for 80 and for 443."""

    def __init__(self, ports):
        self.names, self.dialled = dict(NAMES), []
        network = self

        def route(address, port):
            network.dialled.append(address)
            if address == SILENT or port not in ports:
                raise httpcore.ConnectError("Nothing listens there.")
            return "127.0.0.1", ports[port]

        class Dialer(httpcore.SyncBackend):
            def connect_tcp(self, host, port, timeout=None):
                return super().connect_tcp(*route(host, port), timeout)

        class AsyncDialer(httpcore.AnyIOBackend):
            async def connect_tcp(self, host, port, timeout=None):
                return await super().connect_tcp(*route(host, port), timeout)

        self.sync = {"resolver": self.resolve, "dialer": Dialer()}
        self.asynchronous = {"resolver": self.resolve, "dialer": AsyncDialer()}

    def resolve(self, host):
        if host not in self.names:
            raise socket.gaierror("No such name.")
        return self.names[host]() if callable(self.names[host]) else self.names[host]


def fence(set_attribute):
    """Should the code under test ignore its resolver and dialer, it still reaches nothing beyond loopback."""
    look_up, connect = socket.getaddrinfo, socket.socket.connect

    def fenced_look_up(host, *arguments, **options):
        assert host in ("127.0.0.1", b"127.0.0.1"), "the real resolver was asked"
        return look_up(host, *arguments, **options)

    def fenced_connect(self, address):
        assert address[0] == "127.0.0.1", "the real dialer was used"
        return connect(self, address)

    set_attribute(socket, "getaddrinfo", fenced_look_up)
    set_attribute(socket.socket, "connect", fenced_connect)


class _Pages(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        _, page, argument = f"{self.path}/".split("/", 2)
        argument, site = unquote(argument[:-1]), self.server.site
        site.requests.append((self.command, self.path, self.headers, self._upload()))
        with contextlib.suppress(OSError):
            if page == "to":
                self._send(b"", 302, location=argument)
            elif page == "hops" and int(argument):
                self._send(b"", 302, location=f"/hops/{int(argument) - 1}")
            elif page == "bytes":
                self._send(b"x" * int(argument))
            elif page == "gzip":
                self._send(gzip.compress(b"x" * int(argument)), **{"content-encoding": "gzip"})
            elif page == "brotli":
                self._send(b"packed", **{"content-encoding": "br"})
            elif page == "drip":
                self._drip(int(argument), site.go_on)
            else:
                self._send(b"hello")

    do_POST = do_GET

    def _upload(self):
        if "transfer-encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def _send(self, body, status=200, **headers):
        self.send_response(status)
        for name, value in {"content-length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def _drip(self, size, go_on):
        self.send_response(200)
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        self.wfile.write(b"5\r\nfirst\r\n")
        go_on.wait(60)
        self.wfile.write(b"%x\r\n%b\r\n0\r\n\r\n" % (size, b"x" * size))

    def log_message(self, *_):
        pass


class Site:
    """Serves HTTP, and HTTPS with a certificate for shop.test alone."""

    def __init__(self):
        self.requests, self.go_on = [], threading.Event()
        authority, serving = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("shop.test").configure_cert(serving)
        self.trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        authority.configure_trust(self.trust)
        self._servers = {port: ThreadingHTTPServer(("127.0.0.1", 0), _Pages) for port in (80, 443)}
        self._servers[443].socket = serving.wrap_socket(self._servers[443].socket, server_side=True)
        self.ports = {port: server.server_port for port, server in self._servers.items()}

    def __enter__(self):
        for server in self._servers.values():
            server.site, server.handle_error = self, lambda *_: None
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.go_on.set()
        for server in self._servers.values():
            server.shutdown()
            server.server_close()
