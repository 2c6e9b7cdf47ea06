"""cloud-init's user data, as the VMs get it."""

import codecs
from pathlib import Path

from lab.errors import BadInput
from lab.plan.files import read_text

MAX_BYTES = 1 << 20
# cloud-init ignores, without a word, user data that begins with anything else.
_MIME_STARTS = (b"content-type:", b"mime-version:", b"from ")
_STARTS = (b"#cloud-config", b"#cloud-boothook", b"#!", b"#include", b"#part-handler", b"## template: jinja")
_GZIP = b"\x1f\x8b"


def read(path: Path) -> bytes:
    """Byte for byte, but for a text that an editor has saved in a way that the guest would not read."""
    text = read_text(path, MAX_BYTES).lstrip()
    data = path.read_bytes()
    if data.startswith(_GZIP):
        return data
    if not text.lower().encode().startswith(_STARTS + _MIME_STARTS):
        raise BadInput(
            f"user_data: cloud-init would ignore {path}, since its first line does not say what it is",
            "begin it with the line #cloud-config, or a script with #!/bin/sh",
        )
    # A script or a MIME archive may carry binary data, which decoding would damage.
    is_script = data.startswith((b"#!", b"#cloud-boothook")) and b"\r" not in data.partition(b"\n")[0]
    if is_script or data.lower().startswith(_MIME_STARTS):
        return data
    if b"\0" in data and not data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise BadInput(
            f"user_data: {path} holds binary data, but is not a script that would run as it stands",
            "begin it with #! and Unix line ends, or encode the data as base64",
        )
    return text.encode()
