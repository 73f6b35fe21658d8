"""How large a file may be. Each limit is well above real use."""

GIGABYTE = 1 << 30
FILE_BYTES = 20 * GIGABYTE
UNPACKED_BYTES = 50 * GIGABYTE
WORKBOOK_BYTES = GIGABYTE  # unpacked; a workbook is read whole
PACKING_RATIO = 200
SMALL_BYTES = 128 << 20  # up to here, any ratio will do
LINE_CHARACTERS = 1 << 20
LISTED_ROWS = 1_000_000  # in a file that is not ridership
STATIONS = 2_000
