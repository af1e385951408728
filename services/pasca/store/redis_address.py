"""Redis URLs. No message here quotes one: in a malformed URL, any part may be the password."""

import re
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import parse_qs, urlsplit

from redis.connection import parse_url

from pasca.errors import InputError

_SCHEMES = ("redis", "rediss", "redis+cluster", "rediss+cluster")
_TLS_OPTIONS = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile", "ssl_check_hostname")
_MALFORMED = (
    "The store's URL must look like redis://[USER:PASSWORD@]HOST[:PORT][/DATABASE], "
    "with special characters in the password percent-encoded."
)


@dataclass(frozen=True)
class RedisAddress:
    """Where a Redis is and how to log in. It prints without the credentials."""

    name: str
    is_cluster: bool
    client_options: dict[str, Any] = field(repr=False)

    @classmethod
    def parse(cls, url: str) -> Self:
        scheme, _, rest = url.partition("://")
        scheme = scheme.lower()
        if scheme not in _SCHEMES:
            starts = ", ".join(f"{known}://" for known in _SCHEMES)
            raise InputError(f"The store must be a folder, or a URL that starts with {starts}.")
        uses_tls, is_cluster = scheme.startswith("rediss"), scheme.endswith("+cluster")
        try:
            parts = urlsplit(url)
            query = parse_qs(parts.query, strict_parsing=True)
            options = parse_url(f"redis://{rest}")
            (parts.hostname or "").encode("idna")
        except ValueError:
            raise InputError(_MALFORMED) from None
        if not parts.hostname or "#" in rest or not re.fullmatch(r"(/[0-9]*)?", parts.path):
            raise InputError(_MALFORMED)
        if query.keys() - (_TLS_OPTIONS if uses_tls else ()):
            raise InputError(
                f"The store's URL takes only the options {', '.join(_TLS_OPTIONS)}, "
                "and only with rediss:// or rediss+cluster://."
            )
        if is_cluster and options.pop("db", 0) != 0:
            raise InputError("A Redis Cluster has only database 0: leave it out of the URL.")
        name = f"{scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
        return cls(name, is_cluster, {"port": 6379, "ssl": uses_tls, **options})

    def without_password(self, text: str) -> str:
        """Some of Redis's errors repeat the command that caused them, which may be AUTH."""
        password = self.client_options.get("password")
        return text.replace(password, "***") if password else text
