"""Turns the ```cpp blocks of Markdown pages into one C++ file, for runner.cpp to run.

A block that defines main() is a whole program. Any other is the body of a function that runs
on a fiber. A listing that is not meant to compile is fenced as ```c++ instead.
"""

import argparse
import re
from dataclasses import dataclass
from pathlib import Path

FENCED = re.compile(r"^( *)```cpp\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
INCLUDE = re.compile(r"^ *#include.*$", re.MULTILINE)
MAIN = re.compile(r"^( *)int main\(\) \{(.*?^\1|[^\n]*)\}$", re.MULTILINE | re.DOTALL)
PRELUDE = ["weft/weft.hpp", "atomic", "cassert", "cstdio", "iostream", "string", "thread", "vector"]


@dataclass
class Block:
    page: Path
    line: int
    code: str

    def is_program(self) -> bool:
        return "int main(" in self.code

    def as_function(self, namespace: str) -> str:
        code = f'\n#line {self.line} "{self.page}"\n' + INCLUDE.sub("", self.code)
        if self.is_program():
            # Only the real main() may leave out its return statement.
            code = MAIN.sub(r"\1int main() {\2 return 0; }", code)
        else:
            code = ("using namespace std::chrono_literals;\n"
                    f"int main() {{ weft::run([] {{{code}}}); return 0; }}\n")
        return f"namespace {namespace} {{ {code} }}"


def blocks_of(page: Path) -> list[Block]:
    text = page.read_text()
    return [Block(page, text.count("\n", 0, match.start(2)) + 1, match[2])
            for match in FENCED.finditer(text)]


def translation_unit(blocks: list[Block]) -> str:
    lines = ['#include "docs/runner.hpp"'] + [f"#include <{header}>" for header in PRELUDE]
    lines += [include for block in blocks for include in INCLUDE.findall(block.code)]
    lines += [block.as_function(f"block{n}") for n, block in enumerate(blocks)]
    lines += ["std::vector<weft::test::Example> weft::test::examples() { return {"]
    lines += [f'{{"{block.page.name}:{block.line}", block{n}::main}},'
              for n, block in enumerate(blocks)]
    return "\n".join(lines + ["}; }"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-program", action="store_true", help="print just that, unchanged")
    parser.add_argument("pages", type=Path, nargs="+")
    arguments = parser.parse_args()
    blocks = [block for page in arguments.pages for block in blocks_of(page)]
    if arguments.first_program:
        print(next(block.code for block in blocks if block.is_program()))
    else:
        print(translation_unit(blocks))


if __name__ == "__main__":
    main()
