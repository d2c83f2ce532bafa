"""Limits on input, far above real use, so that a mistake is refused before it fills memory or disk."""

from webmcp_stats.errors import DataError

FILE_BYTES = 2 << 30
UNPACKED_BYTES = 50 << 30
ARCHIVE_MEMBERS = 1_000_000
JSON_CONTAINERS = 5_000_000
COLUMNS = 2_000
CELLS = 100_000_000
SHEET_CELLS = 20_000_000  # in the rectangle around a sheet's values, all of which is held in memory
# Logs compress up to about 100 to 1. Below the floor, any ratio is harmless.
RATIO, RATIO_FLOOR_BYTES = 500, 256 << 20


def check_file_size(size: int) -> None:
    if size > FILE_BYTES:
        raise DataError(f"it is larger than the limit of {FILE_BYTES >> 30} GiB for one file. Split it.")


def check_unpacked_size(unpacked: int, packed: int) -> None:
    if unpacked > UNPACKED_BYTES:
        raise DataError(f"it unpacks to more than the limit of {UNPACKED_BYTES >> 30} GiB. Unpack it yourself.")
    if unpacked > max(RATIO_FLOOR_BYTES, RATIO * packed):
        raise DataError(f"it unpacks to more than the limit of {RATIO} times its size, which no real log does.")


def check_members(count: int) -> None:
    if count > ARCHIVE_MEMBERS:
        raise DataError(f"it has more than the limit of {ARCHIVE_MEMBERS:,} members. Unpack it yourself.")


def check_shape(rows: int, columns: int) -> None:
    if columns > COLUMNS:
        raise DataError(f"it brings more than the limit of {COLUMNS:,} different fields. Remove those not needed.")
    if rows * columns > CELLS:
        raise DataError(f"it has more than the limit of {CELLS:,} cells. Split it.")
