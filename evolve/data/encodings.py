"""The encoding of a file that is mostly numbers."""

import re

import numpy as np

# Only common encodings are tried: on a table's few letters, rare ones would often be guessed.
ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
ENCODINGS += ["cp1252", "cp1251", "cp949", "cp932", "gb18030"]
SAMPLE_BYTES = 100_000


def is_plain(content: bytes) -> bool:
    return content.isascii() and b"\0" not in content


def guess_encoding(content: bytes) -> str | None:
    """Numbers would drown the few letters that tell, so the sample starts at those and has none."""
    if is_plain(content):
        return "ascii"
    import chardet  # slow to import

    first = max(int(np.argmax(np.frombuffer(content, np.uint8) > 127)) - 99, 0) // 4 * 4
    sample = re.sub(rb"[-+\d.,;:\s]{6,}", b" ", content[first : first + SAMPLE_BYTES])
    return chardet.detect(sample, include_encodings=ENCODINGS)["encoding"]
