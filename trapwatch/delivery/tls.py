"""TLS that always verifies the server, with a client certificate if there is one."""

import ssl

from trapwatch.config import InfluxDb, Mqtt
from trapwatch.errors import InputError


def tls_context(settings: Mqtt | InfluxDb, section: str) -> ssl.SSLContext | None:
    if not settings.uses_tls:
        return None
    files = f"ca_file: {settings.ca_file}"
    try:
        context = ssl.create_default_context(cafile=settings.ca_file)
        if settings.cert_file:
            files = f"cert_file and key_file: {settings.cert_file}"
            # With no password given, OpenSSL would ask for one at a terminal.
            context.load_cert_chain(settings.cert_file, settings.key_file, password="")
    except OSError as error:
        cause = (
            "not PEM, or with a locked or wrong key" if isinstance(error, ssl.SSLError) else None
        )
        raise InputError(f"{section}.{files}: {cause or error.strerror}") from error
    return context
