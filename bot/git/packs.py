"""The little that is needed of git's pack files. See gitformat-pack(5)."""

import hashlib
import struct
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path

HEADER_BYTES = 12

_KINDS = {b"commit": 1, b"tree": 2, b"blob": 3}
# An index has eight bytes of header and 256 running counts, and then the ids.
_IDS_START, _ID_BYTES = 8 + 256 * 4, 20


def count(header: bytes) -> int:
    return int.from_bytes(header[HEADER_BYTES - 4 : HEADER_BYTES])


def ids(index: Path) -> list[str]:
    """Of the objects in a pack, in the order in which the pack has them."""
    data = index.read_bytes()
    found = _sorted_ids(data)
    # Each id has a checksum, and then an offset.
    offsets = struct.unpack_from(f">{len(found)}I", data, _IDS_START + len(found) * (_ID_BYTES + 4))
    return [sha for _, sha in sorted(zip(offsets, found, strict=True))]


def having(objects: Path, wanted: Iterable[str]) -> set[str]:
    """Those of the ids that an object folder has in its packs."""
    asked, indexes = set(wanted), objects.glob("pack/*.idx")
    return {sha for index in indexes for sha in asked.intersection(_sorted_ids(index.read_bytes()))}


def _sorted_ids(index: bytes) -> list[str]:
    total = int.from_bytes(index[_IDS_START - 4 : _IDS_START])
    return index[_IDS_START : _IDS_START + total * _ID_BYTES].hex(" ", _ID_BYTES).split()


def write(objects: Sequence[tuple[bytes, bytes]]) -> bytes:
    """From each object's kind and content."""
    pack = bytearray(struct.pack(">4sII", b"PACK", 2, len(objects)))
    for kind, raw in objects:
        byte, size = _KINDS[kind] << 4 | len(raw) & 0x0F, len(raw) >> 4
        while size:
            pack.append(byte | 0x80)
            byte, size = size & 0x7F, size >> 7
        pack.append(byte)
        pack += zlib.compress(raw, 1)
    return bytes(pack + hashlib.sha1(pack, usedforsecurity=False).digest())


def move(source: Path, objects: Path) -> None:
    """Move a folder's packs. Git sees a pack once its index is there, so that goes last."""
    for index in source.glob("*.idx"):
        for file in (index.with_suffix(".pack"), index):
            file.rename(objects / "pack" / file.name)
