"""A browser's half of Web Push, written from RFC 8291, 8188 and 8292 without the gateway's libraries."""

import base64
import hmac
import json
import os
import re

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, utils
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from gateway.config import Settings, Web

CONTACT = "mailto:operator@example.com"


def pushing(**web):
    return Settings(web=Web(push=True, push_contact=CONTACT, **web))


def encode(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def decode(text):
    return base64.urlsafe_b64decode(text + "==")


def _point(data):
    return ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), data)


def _hkdf(salt, secret, info, length):
    return hmac.digest(hmac.digest(salt, secret, "sha256"), info + b"\1", "sha256")[:length]


def verified_claims(request, public_key):
    token, key = re.fullmatch(r"vapid t=(\S+), k=(\S+)", request.headers["authorization"]).groups()
    head, claims, signature = token.split(".")
    assert (key, json.loads(decode(head))["alg"]) == (public_key, "ES256")
    r, s = int.from_bytes(decode(signature)[:32]), int.from_bytes(decode(signature)[32:])
    signed = f"{head}.{claims}".encode()
    _point(decode(key)).verify(utils.encode_dss_signature(r, s), signed, ec.ECDSA(hashes.SHA256()))
    return json.loads(decode(claims))


class Device:
    """One subscription at a push service, which is a `Website`."""

    def __init__(self, site, name="laptop"):
        self._site, self._key, self._auth = site, ec.generate_private_key(ec.SECP256R1()), os.urandom(16)
        self._public = self._key.public_key().public_bytes(
            serialization.Encoding.X962, serialization.PublicFormat.UncompressedPoint
        )
        self.secret = encode(os.urandom(12))
        keys = {"p256dh": encode(self._public), "auth": encode(self._auth)}
        self.subscription = {"device": name, "endpoint": site / self.secret, "keys": keys}
        self.answer(201)

    def answer(self, status, body="", **options):
        self._site.page(self.secret, body, status=status, **options)

    def register(self, reader):
        assert reader.request("PUT", "/push", self.subscription).status == 204
        return self

    @property
    def requests(self):
        return [each for each in self._site.asked if each.path == f"/{self.secret}"]

    @property
    def titles(self):
        return [self.open(each)["title"] for each in self.requests]

    def open(self, request):
        body = request.body
        assert request.headers["content-encoding"] == "aes128gcm"
        assert len(body) <= 4096
        salt, record_size, sender, record = body[:16], int.from_bytes(body[16:20]), body[21:86], body[86:]
        assert body[20] == 65
        assert len(record) < record_size
        shared = self._key.exchange(ec.ECDH(), _point(sender))
        secret = _hkdf(self._auth, shared, b"WebPush: info\0" + self._public + sender, 32)
        key = _hkdf(salt, secret, b"Content-Encoding: aes128gcm\0", 16)
        nonce = _hkdf(salt, secret, b"Content-Encoding: nonce\0", 12)
        padded = AESGCM(key).decrypt(nonce, record, None).rstrip(b"\0")
        assert padded[-1] == 2
        return json.loads(padded[:-1])
