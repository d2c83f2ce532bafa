"""Read the members of a zip file, within the limits and with every checksum checked."""

import lzma
import os
import struct
import zipfile
import zlib
from typing import IO

from webmcp_stats.errors import DataError
from webmcp_stats.parsing import limits

# What the standard library raises for a damaged archive.
DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, struct.error, EOFError, OSError, NotImplementedError)
_ZSTANDARD = 93
_ENCRYPTED, _UTF8_NAME = 0x1, 0x800


class Zip:
    """An open zip file. Of two members with one name, `read` gives the later."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        size = stream.seek(0, os.SEEK_END)
        limits.check_members(self._declared_members(size))
        self._archive = zipfile.ZipFile(stream)
        self.members = self._archive.infolist()
        self.names = list(dict.fromkeys(self._archive.namelist()))
        limits.check_members(len(self.members))
        limits.check_unpacked_size(sum(member.file_size for member in self.members), size)
        for member in self.members:
            if member.flag_bits & _ENCRYPTED:
                raise DataError("it needs a password. Unpack it yourself.")
            # No checksum covers the list of members, where damage would hide some without a word.
            name = member.orig_filename.encode("utf-8" if member.flag_bits & _UTF8_NAME else "cp437")
            if self._local_name(member) != name or b"PK\1\2" in member.comment + member.extra:
                raise zipfile.BadZipFile("its list of members is garbled")

    def _declared_members(self, size: int) -> int:
        """The count in the Zip64 end record. Listing a million members would take seconds, and 500 MB."""
        self._stream.seek(max(size - (1 << 17), 0))
        _, found, record = self._stream.read().rpartition(b"PK\6\6")
        is_end_record = found and record[52:56] == b"PK\6\7"
        return int.from_bytes(record[28:36], "little") if is_end_record else 0

    def _local_name(self, member: zipfile.ZipInfo) -> bytes:
        """The name in the member's own header. Leaves the stream where the member's data starts."""
        self._stream.seek(member.header_offset + 26)
        name_length, extra_length = struct.unpack("<HH", self._stream.read(4))
        return self._stream.read(name_length + extra_length)[:name_length]

    def read(self, name: str | zipfile.ZipInfo) -> bytes:
        """A member's bytes. It never unpacks more than the size that the member declares."""
        member = self._archive.getinfo(name) if isinstance(name, str) else name
        limits.check_file_size(member.file_size)
        if member.compress_type != _ZSTANDARD:
            with self._archive.open(member) as stream:
                return stream.read(member.file_size + 1)
        import zstandard  # zipfile reads it only from Python 3.14

        self._local_name(member)
        packed = self._stream.read(min(member.compress_size, limits.FILE_BYTES))
        try:
            frames = zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True)
            content = frames.read(member.file_size + 1)
        except zstandard.ZstdError as error:
            raise zipfile.BadZipFile(f"{member.filename}: {error}") from None
        if zlib.crc32(content) != member.CRC:
            raise zipfile.BadZipFile(f"Bad CRC-32 for file {member.filename!r}")
        return content
