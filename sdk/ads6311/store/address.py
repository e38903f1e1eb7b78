"""Where a store is, and how to speak of it without its password."""

import contextlib
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

import platformdirs
import sqlalchemy as sa

from ads6311_core.errors import InputError

_POSTGRESQL = ("postgresql", "postgres", "postgresql+psycopg")
_SQLITE = ("sqlite", "sqlite+pysqlite")
_LOGIN = re.compile(r":.*@|password\s*=|^postgres(ql)?:", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True)
class Address:
    """A SQLite file or a PostgreSQL database."""

    name: str
    """Safe to show."""
    url: sa.URL = field(repr=False)
    path: Path | None = None
    """Of a SQLite file."""

    def scrub(self, text: str) -> str:
        """The text without any password of the URL."""
        options = self.url.normalized_query
        for secret in (self.url.password, *options.get("password", ()), *options.get("sslpassword", ())):
            text = text.replace(secret, "***") if secret else text
        return text


def locate(store: str | os.PathLike[str] | None) -> Address:
    """Resolve a URL or a path. None means $ADS6311_STORE, or else a file in the user's data folder."""
    if store is None:
        store = os.environ.get("ADS6311_STORE") or platformdirs.user_data_path("ads6311") / "store.sqlite"
    text = os.fspath(store)
    if text and "://" not in text and not _LOGIN.search(text):
        return _file(text)
    with contextlib.suppress(sa.exc.ArgumentError, ValueError):  # their messages quote the URL
        url = sa.make_url(text)
        plain_file = url.database not in (None, "", ":memory:") and not (url.host or url.username or url.query)
        if url.drivername in _SQLITE and plain_file:
            return _file(str(url.database))
        # With a bare @ in it, the end of a password would be read as the host, and shown.
        if url.drivername in _POSTGRESQL and text.count("@") <= 1 and "password=" not in (url.password or ""):
            name = sa.URL.create("postgresql", url.username, None, url.host, url.port, url.database)
            return Address(str(name), url.set(drivername="postgresql+psycopg"))
    raise InputError(
        "The store's address cannot be used (it is not shown, as it may hold a password). Give a file's path, "
        "sqlite:///PATH or postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with any @ in the password written as %40."
    )


def _file(text: str) -> Address:
    path = Path(os.path.expanduser(text)).absolute()  # noqa: PTH111 (Path.expanduser raises on an unknown user)
    return Address(str(path), sa.URL.create("sqlite", database=str(path)), path)
