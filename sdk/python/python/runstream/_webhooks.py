"""Checks what a server has signed, as the Standard Webhooks specification says."""

import base64
import hmac
import json
import time
from collections.abc import Mapping
from typing import cast

from ._errors import RunstreamError, config_error
from ._result import Json

_TOLERANCE = 5 * 60
"""How far the sender's clock may be from ours, and so for how long a request can be replayed."""


class InvalidSignature(RunstreamError):
    """A request was not signed with the secret, or not lately."""

    code = "invalid_signature"


def verify_webhook(body: bytes | str, headers: Mapping[str, str], secret: str) -> Json:
    """The JSON of a webhook, or of a call to an HTTP tool, if `secret` has signed it.

    Otherwise it raises `InvalidSignature`. `body` must be exactly as it came, and not parsed.
    """
    key = _key(secret)
    if not isinstance(body, bytes | str):
        raise TypeError("`body` is the bytes or text that came, before any JSON parser.")
    content = body.encode() if isinstance(body, str) else body
    given = {name.lower(): value for name, value in headers.items()}
    message_id, timestamp, signatures = (
        _header(given, f"webhook-{name}") for name in ("id", "timestamp", "signature")
    )
    if not timestamp.isdigit() or abs(time.time() - float(timestamp)) > _TOLERANCE:
        raise InvalidSignature("The request's `webhook-timestamp` is not within 5 minutes of now.")
    digest = hmac.digest(key, b".".join([message_id, timestamp, content]), "sha256")
    expected = b"v1," + base64.b64encode(digest)
    if not any(hmac.compare_digest(expected, it) for it in signatures.split()):
        raise InvalidSignature("The request was not signed with this secret.")
    return cast(Json, json.loads(content))


def _header(headers: Mapping[str, str], name: str) -> bytes:
    if not headers.get(name):
        raise InvalidSignature(f"The request has no `{name}` header.")
    return headers[name].encode(errors="replace")


def _key(secret: str) -> bytes:
    text = (secret or "").strip().removeprefix("whsec_").rstrip("=")
    try:
        key = base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    except ValueError:
        key = b""
    if not key:
        raise config_error("The secret must be base64, usually after `whsec_`.")
    return key
