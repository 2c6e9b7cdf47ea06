"""cloud-init's user data, as the guests get it."""

import codecs
from pathlib import Path

from lab.errors import BadInput
from lab.plan.files import read_text

MAX_BYTES = 1 << 20
# cloud-init ignores, without a word, user data that begins with anything else.
_STARTS = (
    *("#cloud-config", "#cloud-boothook", "#!", "#include", "#part-handler", "## template: jinja"),
    *("content-type:", "mime-version:", "from "),
)
_GZIP = b"\x1f\x8b"


def read(path: Path) -> bytes:
    """Byte for byte, but for a text that an editor has saved in a way that the guest would not read."""
    text, data = read_text(path, MAX_BYTES).lstrip(), path.read_bytes()
    if data.startswith(_GZIP):
        return data
    if not text.lower().startswith(_STARTS):
        raise BadInput(
            f"user_data: cloud-init would ignore {path}, since its first line does not say what it is",
            "begin it with the line #cloud-config, or a script with #!/bin/sh",
        )
    is_script = data.startswith((b"#!", b"#cloud-boothook")) and b"\r" not in data.partition(b"\n")[0]
    if is_script or data.lower().startswith((b"content-type:", b"mime-version:", b"from ")):
        return data
    if b"\0" in data and not data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise BadInput(
            f"user_data: {path} holds binary data, but is not a script that would run as it stands",
            "begin it with #! and Unix line ends, or encode the data as base64",
        )
    return text.encode()
