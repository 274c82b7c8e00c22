"""The viewer's HTTP server. Browsers poll it, so the executive never blocks on a browser."""

import ipaddress
import json
import math
import secrets
import socket
import sys
import time
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Event, Thread
from typing import Any, Self
from urllib.parse import parse_qsl, urlsplit

from habitree.common.errors import HabitreeError, InputError
from habitree.trees.telemetry.blocks import BlockSource, UnreadableBlockError, encode_json
from habitree.viewer.control import RunControl
from habitree.viewer.run_history import EventFilter, RunHistory

WATCH_TIMEOUT = 2.0  # seconds after a page's last poll for which it counts as open
FAREWELL_TIMEOUT = 3.0  # the most seconds for which a closing server waits until a page has shown the end
MAX_COMMAND_BYTES = 64 * 2**10

_MIME_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_SECURITY_POLICY = "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'"


class ViewerServer(ThreadingHTTPServer):
    """Serves the page and its data from background threads, for the duration of a `with` block.

    Args:
        source: The run to show.
        host: The bind address.
        port: The TCP port; 0 selects a free one.
        control: Executes the page's commands. Without it, no request changes the run.

    Attributes:
        url: The address of the page, with the token if there is a `control`.
        page_opened: Set when a page first polls.

    Raises:
        InputError: The address cannot be bound.
    """

    def __init__(
        self, source: BlockSource, host: str = "127.0.0.1", port: int = 0, control: RunControl | None = None
    ) -> None:
        self.history, self.control = RunHistory(source), control
        self.files = {f"/{path.name}": path for path in Path(__file__).with_name("page").iterdir()}
        self.files["/"] = self.files["/index.html"]
        try:
            super().__init__((host, port), _RequestHandler)
        except OSError as error:
            raise InputError(f"cannot serve the viewer on {host}, port {port}: {error.strerror}") from None
        self.url = f"http://{host}:{self.server_port}/{f'#token={control.token}' if control else ''}"
        address = ipaddress.ip_address(str(self.server_address[0]))
        self.is_loopback = address.is_loopback
        self.host_names = {host.lower(), "localhost", *([] if self.is_loopback else [socket.gethostname().lower()])}
        self.page_opened, self._end_shown = Event(), Event()
        self._poll_time = self._watch_time = -math.inf

    def __enter__(self) -> Self:
        Thread(target=self.serve_forever, args=(0.05,), name="habitree-viewer", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        try:
            if self.history.source.is_live and time.monotonic() < self._poll_time + WATCH_TIMEOUT:
                self._end_shown.wait(FAREWELL_TIMEOUT)
        finally:
            self.shutdown()
            self.server_close()

    def is_watched(self) -> bool:
        """Return whether a visible page is following the run."""
        return time.monotonic() < self._watch_time + WATCH_TIMEOUT

    def record_poll(self, is_following: bool, has_shown_end: bool) -> None:
        """Record that a page has polled the status."""
        self._poll_time = time.monotonic()
        self._watch_time = self._poll_time if is_following else self._watch_time
        self.page_opened.set()
        if has_shown_end:
            self._end_shown.set()

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exc_info()[1], ConnectionError | TimeoutError):  # a browser may disconnect at any time
            super().handle_error(request, client_address)


class _RequestError(Exception):
    def __init__(self, status: HTTPStatus, cause: str) -> None:
        super().__init__(cause)
        self.status = status


class _RequestHandler(BaseHTTPRequestHandler):
    server: ViewerServer
    timeout = 30

    def do_GET(self) -> None:
        self._answer_request(self._get_resource)

    def do_POST(self) -> None:
        self._answer_request(self._execute_command)

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _answer_request(self, get_content: Callable[[str], Any]) -> None:
        """Send the result of `get_content` for the request's path: a file, a JPEG image, or else JSON."""
        url, status = urlsplit(self.path), HTTPStatus.OK
        self._query = dict(parse_qsl(url.query))
        try:
            if self.server.is_loopback:
                self._check_host()
            if self._query.get("run", self.server.history.source.run_id) != self.server.history.source.run_id:
                raise _RequestError(HTTPStatus.CONFLICT, "another run is now at this address")
            content = get_content(url.path)
        except _RequestError as error:
            status, content = error.status, {"error": str(error)}
        except HabitreeError as error:
            status = HTTPStatus.GONE if isinstance(error, UnreadableBlockError) else HTTPStatus.BAD_REQUEST
            content = {"error": str(error)}
        if isinstance(content, Path):
            self._send_body(status, content.read_bytes(), f"{_MIME_TYPES[content.suffix]}; charset=utf-8")
        elif isinstance(content, bytes):
            self._send_body(status, content, "image/jpeg")
        else:
            self._send_body(status, encode_json(content), "application/json")

    def _get_resource(self, path: str) -> Any:
        server, history, query = self.server, self.server.history, self._query
        match path:
            case "/status":
                server.record_poll("following" in query, "ended" in query)
                return {**history.get_status(), "breakpoints": server.control and server.control.list_breakpoints()}
            case "/moment":
                return history.get_moment(self._find_frame(), query.get("facts", ""), self._get_number("past", 60))
            case "/failure":
                return history.find_failure(self._find_frame(), "previous" not in query)
            case "/events":
                selection = EventFilter(*(query.get(name, "") for name in EventFilter._fields))
                return history.search_events(selection, self._find_frame(), self._get_number("index", math.inf))
            case "/timeline":
                return history.get_timeline()
            case "/scene" if jpeg := history.get_scene(self._find_frame()):
                return jpeg
            case "/vocabulary" if server.control:
                return server.control.describe_vocabulary()
            case _ if path in server.files:
                return server.files[path]
        raise _RequestError(HTTPStatus.NOT_FOUND, f"nothing is at {path}")

    def _execute_command(self, path: str) -> dict[str, str]:
        control, length = self.server.control, self.headers.get("Content-Length", "0")
        if not length.isdecimal() or float(length) > MAX_COMMAND_BYTES:
            raise InputError(f"expected a Content-Length of at most {MAX_COMMAND_BYTES:,} bytes")
        body = self.rfile.read(int(length))
        if control is None or not path.startswith("/control/"):
            raise _RequestError(HTTPStatus.NOT_FOUND, "commands need `--control`, and a path under /control/")
        self._check_host()
        own_origin = f"http://{self.headers['Host']}"
        if self.headers.get("Origin", own_origin) != own_origin:
            raise _RequestError(HTTPStatus.FORBIDDEN, f"commands are accepted only from {own_origin}")
        if not secrets.compare_digest(
            self.headers.get("Authorization", "").encode(), f"Bearer {control.token}".encode()
        ):
            raise _RequestError(HTTPStatus.FORBIDDEN, "the token is wrong; open the address that this run has printed")
        try:
            arguments = json.loads(body or "{}")
        except (ValueError, RecursionError):
            arguments = None
        if not isinstance(arguments, dict):
            raise InputError("expected the arguments as a JSON object")
        return {"message": control.execute_command(path.removeprefix("/control/"), arguments)}

    def _check_host(self) -> None:
        """Refuse a Host header that is another site's name, as a page that rebinds its DNS name would send."""
        host = self.headers.get("Host", "").rsplit(":", 1)[0].lower()
        if host not in self.server.host_names and host != self.connection.getsockname()[0]:
            raise _RequestError(HTTPStatus.FORBIDDEN, f"the host {host!r} is not an address of this viewer")

    def _find_frame(self) -> float:
        """Return the frame that the query names by `time`, `mission` or `frame`. The default is the last."""
        if "time" in self._query:
            return self.server.history.find_frame_at(self._get_number("time", 0))
        if "mission" in self._query:
            return self.server.history.find_mission(self._get_number("mission", 0))
        return self._get_number("frame", math.inf)

    def _get_number(self, name: str, default: float) -> float:
        try:
            number = float(self._query.get(name, default))
        except ValueError:
            number = math.nan
        if math.isnan(number):
            raise InputError(f"`{name}` must be a number, found {self._query[name]!r}")
        return number

    def _send_body(self, status: HTTPStatus, body: bytes, mime_type: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", mime_type)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("Content-Security-Policy", _SECURITY_POLICY)
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        self.wfile.write(body)
