"""Checks the word-count example against a count made here. Usage: word_count.py COMMAND..."""

import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import closing
from itertools import product
from pathlib import Path
from string import ascii_lowercase
from tempfile import TemporaryDirectory


def stored(database: Path) -> dict[str, int]:
    with closing(sqlite3.connect(database)) as connection:
        return dict(connection.execute("SELECT word, count FROM words"))


def check(scratch: Path) -> None:
    root, database = scratch / "texts", scratch / "words.db"
    command = [*sys.argv[1:], str(root), str(database)]
    vocabulary = ["".join(letters) for letters in product(ascii_lowercase, repeat=3)]
    expected: Counter[str] = Counter()
    for number in range(1, 40):
        words = vocabulary[::number]
        expected.update(words)
        file = root / str(number % 5) / f"{number}.txt"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(", ".join(words).title())

    assert subprocess.check_output(command, text=True) == f"{expected.total()} words\n"
    assert stored(database) == expected

    (root / "new.txt").write_text("uncommitted")
    (root / "3/broken.txt").symlink_to("missing")
    failed = subprocess.run(command, capture_output=True, text=True, check=False)
    assert failed.returncode == 1 and "broken.txt" in failed.stderr, failed
    assert stored(database) == expected


if __name__ == "__main__":
    with TemporaryDirectory() as directory:
        check(Path(directory))
