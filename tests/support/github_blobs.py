"""The stand-in's blob store: block blobs behind signed links, with the rules of Azure's."""

import base64
import binascii
import secrets
from dataclasses import dataclass, field
from xml.etree import ElementTree

from tests.support.github_http import Refused, Reply


@dataclass
class Blob:
    data: bytes | None = None  # None until it is committed
    url: str = ""
    signature: str = field(default_factory=lambda: secrets.token_hex(16))
    blocks: dict = field(default_factory=dict)


def refusal(status, code):
    return Refused(status, f"<Error><Code>{code}</Code></Error>".encode(), {"x-ms-error-code": code})


class BlobStore:
    def __init__(self, network):
        self._blobs = []
        self._origin = network.listen({r"PUT /blobs/(\d+)": self._put, r"GET /blobs/(\d+)": self._get})

    def create(self, data=None):
        blob = Blob(data)
        blob.url = f"{self._origin}/blobs/{len(self._blobs)}?sp=rw&sig={blob.signature}"
        self._blobs.append(blob)
        return blob

    def link_to(self, data):
        return self.create(data).url

    def _open(self, request, number):
        blob = self._blobs[int(number)]
        if "Authorization" in request.headers or request.query.get("sig") != blob.signature:
            raise refusal(403, "AuthenticationFailed")
        return blob

    def _get(self, request, number):
        if (data := self._open(request, number).data) is None:
            raise refusal(404, "BlobNotFound")
        return Reply(200, data)

    def _put(self, request, number):
        blob = self._open(request, number)
        if "Content-Length" not in request.headers:
            raise refusal(411, "MissingContentLengthHeader")
        if request.query.get("comp") == "block":
            block_id = request.query["blockid"]
            try:
                base64.b64decode(block_id, validate=True)
            except binascii.Error:
                raise refusal(400, "InvalidBlockId") from None
            if not request.body or any(len(other) != len(block_id) for other in blob.blocks):
                raise refusal(400, "InvalidBlobOrBlock")
            blob.blocks[block_id] = request.body
        elif request.query.get("comp") == "blocklist":
            listed = [element.text for element in ElementTree.fromstring(request.body)]
            if not set(listed) <= set(blob.blocks):
                raise refusal(400, "InvalidBlockList")
            blob.data = b"".join(blob.blocks[block_id] for block_id in listed)
        elif request.headers["x-ms-blob-type"] == "BlockBlob":
            blob.data = request.body
        else:
            raise refusal(400, "MissingRequiredHeader")
        return Reply(201)
