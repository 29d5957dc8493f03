"""A push's content entity as what goes over the air (WAP-249): WAP's XML compiled, all else as it is."""

from functools import lru_cache
from typing import get_args

from msgspec import Struct, structs

from gateway.core.notification import Payload
from gateway.wire import mime
from gateway.wire.errors import WireError
from gateway.wire.pap import headers as pap_headers
from gateway.wire.wap import (
    documents,
    markup,
    media,
    provisioning,
    provisioning_mac,
    wml,
    wml_text,
    wmlc,
    wsp,
)
from gateway.wire.wap.documents import Document

_COMPILED = dict(zip(documents.TEXT_TYPES, documents.BINARY_TYPES, strict=True))
_DOCUMENTS = dict(zip((*_COMPILED, *_COMPILED.values()), get_args(Document) * 2, strict=True))
_SENT_AS = _COMPILED | {wml.TEXT_TYPE: wml.BINARY_TYPE, provisioning.TEXT_TYPE: provisioning.BINARY_TYPE}
SETTINGS_TYPES = (provisioning.TEXT_TYPE, provisioning.BINARY_TYPE)


class Envelope(Struct, frozen=True, gc=False):
    """All that follows from the headers alone, which seldom change from one push to the next."""

    kind: str  # The media type, as submitted.
    charset: str | None
    compiles: bool
    content_type: str
    headers: wsp.Headers
    content_uri: str | None
    base: str
    overhead: int  # Bytes on the air before the body.


Parsed = tuple[mime.Part, Envelope, Document | None]


class Prepared(Struct, gc=False):
    payload: Payload
    envelope: Envelope
    document: Document | None
    size: int  # In bytes, on the air.


def cost(part: mime.Part) -> int:
    """How many bytes of WML `prepare` may have to compile."""
    return len(part.body) if media.bare(part.content_type) == wml.TEXT_TYPE else 0


def prepare(part: mime.Part) -> Prepared:
    return encode(read(part))


def read(part: mime.Part) -> Parsed:
    """The first step of `prepare`, which reads an SI, SL or CO."""
    envelope = _envelope(part.content_type, part.headers)
    kind = envelope.kind
    if kind in _COMPILED:
        document = markup.parse(part.body, envelope.charset)
    elif kind in documents.BINARY_TYPES:
        # A spare line before the boundary. WBXML ends in neither byte.
        part = structs.replace(part, body=part.body.rstrip(b"\r\n"))
        document = documents.decode(part.body, kind)
    else:
        return part, envelope, None
    if type(document) is not _DOCUMENTS[kind]:
        raise WireError("content", f"it is labelled {kind}, but holds another kind of document")
    return part, envelope, document


def encode(parsed: Parsed) -> Prepared:
    """The second step of `prepare`."""
    part, envelope, document = parsed
    if document is not None and envelope.compiles:
        body = documents.encode(documents.with_explicit_id(document))
    elif envelope.kind == wml.TEXT_TYPE and envelope.compiles:
        # No Accept is known yet, and WMLC is what a handset takes by push. A session may ask for otherwise.
        body = wmlc.encode(wml_text.read(part.body, envelope.charset))
    elif envelope.kind in SETTINGS_TYPES:
        content_type, body = _settings(part, envelope)
        overhead = _overhead(content_type, envelope.headers)
        envelope = structs.replace(envelope, content_type=content_type, overhead=overhead)
    else:
        body = part.body
    payload = Payload(envelope.content_type, envelope.headers, body)
    return Prepared(payload, envelope, document, envelope.overhead + len(body))


@lru_cache(maxsize=256)
def _envelope(content_type: str, submitted: wsp.Headers) -> Envelope:
    kind, headers = media.bare(content_type), pap_headers.for_the_air(submitted)
    compiles = kind in _SENT_AS and not pap_headers.has_directive(headers, "no-transform")
    sent_as = _SENT_AS[kind] if compiles else content_type
    return Envelope(
        kind=kind,
        charset=media.parameters(content_type).get("charset"),
        compiles=compiles,
        content_type=sent_as,
        headers=headers,
        content_uri=wsp.header(headers, pap_headers.CONTENT_URI),
        base=pap_headers.base(headers),
        overhead=_overhead(sent_as, headers),
    )


def _overhead(content_type: str, headers: wsp.Headers) -> int:
    return 1 + len(wsp.encode(wsp.Push(content_type, headers)))  # The first is the transaction id.


def _settings(part: mime.Part, envelope: Envelope) -> tuple[str, bytes]:
    """A provisioning document's content type and body. PIN and IMSI parameters sign it, and go no further."""
    parameters, given = media.parameters(part.content_type), provisioning_mac.Signature.of(part.content_type)
    secrets = provisioning_mac.Secrets(parameters.get("pin"), parameters.get("imsi"))
    if envelope.compiles:
        body = provisioning.encode(provisioning.parse(part.body, envelope.charset))
    elif envelope.kind == provisioning.BINARY_TYPE:
        body = part.body.rstrip(b"\r\n")
    elif secrets.method:
        raise WireError("provisioning", "a MAC is of the compiled document, which no-transform forbids")
    else:
        body = part.body
    if not (envelope.compiles or secrets.method):
        return part.content_type, body
    if given.mac:
        problem = "give a PIN or an IMSI to have it signed here, or send WBXML with its own MAC and neither"
        raise WireError("provisioning", problem)
    if given.method not in (None, secrets.method):
        problem = f"SEC={given.method} does not fit: USERPIN takes PIN, NETWPIN IMSI, and USERNETWPIN both"
        raise WireError("provisioning", problem)
    return f"{provisioning.BINARY_TYPE}{provisioning_mac.sign(body, secrets)}", body
