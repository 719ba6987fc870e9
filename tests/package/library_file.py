"""Checks libweft.so as an ELF file. Usage: library_file.py READELF LIBRARY INCLUDE_DIRECTORY"""

import re
import subprocess
import sys
import unittest
from pathlib import Path

READELF, LIBRARY, INCLUDE_DIRECTORY = sys.argv[1:4]


def readelf(*options: str) -> str:
    return subprocess.check_output([READELF, "--wide", *options, LIBRARY], text=True)


def segment(kind: str) -> list[str]:
    """Type, offset, two addresses, size in the file, size in memory, flags and alignment."""
    rows = (line.split() for line in readelf("--program-headers").splitlines())
    return next(row for row in rows if row[:1] == [kind])


def exported_names() -> list[str]:
    rows = (line.split(maxsplit=7) for line in readelf("--dyn-syms", "--demangle").splitlines())
    return [row[7] for row in rows if len(row) == 8 and row[4] != "LOCAL" and row[6].isdigit()]


class LibraryFile(unittest.TestCase):
    def test_exports_only_what_the_public_headers_name(self) -> None:
        headers = "".join(file.read_text() for file in Path(INCLUDE_DIRECTORY).rglob("*.hpp"))
        public = set(re.findall(r"\w+", re.sub(r"//.*", "", headers)))
        names = exported_names()
        self.assertTrue(names)
        for name in names:
            with self.subTest(name):
                qualified = re.search(r"\bweft(::~?\w+|_\w+)+", name)
                assert qualified, "not one of weft's names"
                self.assertEqual(set(re.findall(r"\w+", qualified[0])) - public, set())

    def test_stack_is_not_executable(self) -> None:
        self.assertEqual(segment("GNU_STACK")[6:-1], ["RW"])

    def test_thread_local_storage_is_a_few_words(self) -> None:
        # Libraries loaded with dlopen share about 1 KiB of initial-exec storage.
        self.assertLessEqual(int(segment("TLS")[5], 16), 8 * 8)

    def test_thread_local_storage_is_read_without_a_call(self) -> None:
        self.assertEqual(re.findall(r"__tls_get_addr|TLSDESC|DTPMOD", readelf("--relocs")), [])

    def test_has_a_versioned_soname_and_is_never_unloaded(self) -> None:
        dynamic = readelf("--dynamic")
        self.assertRegex(dynamic, r"SONAME.*\[libweft\.so\.\d")
        self.assertIn("NODELETE", dynamic)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
