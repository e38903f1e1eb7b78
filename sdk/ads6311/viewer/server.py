"""viser's server, without its printing, its tunnel or its endless wait for an address that it cannot have."""

import contextlib
import ipaddress
import re
import socket
import threading
from collections.abc import Callable, Iterator
from http import HTTPStatus
from typing import Any

import rich
import viser
import websockets.asyncio.server

from ads6311_core.errors import InputError

_starting = threading.Lock()
_LAST_PORT = 65535


def own_address(host: str, port: int) -> str:
    """The address that `host` names, if this computer can listen on it."""
    if not 0 <= port <= _LAST_PORT:
        raise InputError(f"There is no port {port}. Give 1 to {_LAST_PORT}, or 0 for any that is free.")
    try:
        family, *_, address = socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM)[0]
        socket.create_server(address, family=family).close()
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"The viewer cannot listen on {host!r} ({error}). Give an address of this computer, such as 127.0.0.1."
        ) from error
    return str(address[0])


class Server(viser.ViserServer):
    def __init__(self, address: str, port: int) -> None:
        with _hushed(), _own_pages_only(ipaddress.ip_address(address).is_loopback):
            super().__init__(address, port, verbose=False)

    def request_share_url(self, verbose: bool = True) -> None:
        """Any page may ask viser to publish the server through a relay on the internet."""

    def stop(self) -> None:
        with _hushed():
            super().stop()


@contextlib.contextmanager
def _own_pages_only(loopback: bool) -> Iterator[None]:
    """A browser lets any site open a websocket to this computer, and viser has no option to refuse one."""
    with _starting:
        serve = websockets.asyncio.server.serve

        def guarded(*arguments: Any, process_request: Callable[..., Any], **options: Any) -> Any:
            def check(connection: Any, request: Any) -> Any:
                host, origin = request.headers.get("Host", ""), request.headers.get("Origin")
                # A site can also have its own name resolve to this computer.
                renamed = loopback and not re.fullmatch(r"(localhost|[\d.]+|\[[\da-f:]+\])(:\d+)?", host)
                if renamed or (origin is not None and origin.partition("://")[2] != host):
                    return connection.respond(HTTPStatus.FORBIDDEN, "The viewer serves only its own page.\n")
                return process_request(connection, request)

            return serve(*arguments, process_request=check, **options)

        vars(websockets.asyncio.server)["serve"] = guarded
        try:
            yield
        finally:
            vars(websockets.asyncio.server)["serve"] = serve


@contextlib.contextmanager
def _hushed() -> Iterator[None]:
    console = rich.get_console()
    was_quiet, console.quiet = console.quiet, True
    try:
        yield
    finally:
        console.quiet = was_quiet
