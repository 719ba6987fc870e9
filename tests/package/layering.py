"""Checks that each module includes only lower ones. Usage: layering.py SOURCE_DIRECTORY"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# Lowest first. Modules that share a layer may not include each other.
LAYERS = [
    ["base"],
    ["stack"],
    ["context"],
    ["fiber"],
    ["wait"],
    ["time"],
    ["job"],
    ["sync", "io"],
    ["dispatch"],
    ["coro", "inspect", "sim"],
    ["net"],
]
RANK = {module: rank for rank, layer in enumerate(LAYERS) for module in layer}
INCLUDE = re.compile(r'^\s*#\s*include\s*(?:<(weft/.+?)>|"(.+?)")', re.MULTILINE)


def fault(module: str, public: bool, included: str) -> str | None:
    """Why a file of `module` may not include `included`, if it may not."""
    target = included.removeprefix("weft/").split("/")[0]
    if public and not included.startswith("weft/"):
        return "which is not installed"
    if target not in RANK:
        return "which belongs to no module"
    if target != module and RANK[target] >= RANK[module]:
        return f"but {target} is not below {module}"
    return None


def faults(root: Path) -> Iterator[str]:
    for tree, public in (root / "src", False), (root / "include/weft", True):
        for file in sorted(tree.glob("*/**/*.?pp")):
            module = file.relative_to(tree).parts[0]
            if module not in RANK:
                yield f"{file}: {module} is in no layer"
                continue
            for angled, quoted in INCLUDE.findall(file.read_text()):
                if reason := fault(module, public, angled or quoted):
                    yield f"{file} includes {angled or quoted}, {reason}"


if __name__ == "__main__":
    source = Path(sys.argv[1])
    assert (source / "src/base").is_dir(), f"{source} is not weft's source directory"
    sys.exit("\n".join(faults(source)) or 0)
