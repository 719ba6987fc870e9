"""Installs weft-compare and runs it outside the checkout. Usage: check.py CMAKE BUILD_DIRECTORY"""

import csv
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path


def check(work: Path) -> None:
    def run(*options: str) -> subprocess.CompletedProcess[str]:
        command = [str(work / "bin/weft-compare"), *options]
        return subprocess.run(command, cwd=work, capture_output=True, text=True)

    for options, status, message in [
        (["--nonsense"], 2, "unrecognized option '--nonsense'"),
        (["stray"], 2, 'unexpected argument "stray"'),
        (["--repetitions", "3x"], 2, "a number from 1 to 25"),
        (["--filter", "("], 2, "not an extended regular expression"),
        (["--filter", "nothing"], 2, "no case matches"),
        (["--json", "missing/out.json"], 1, "No such file or directory"),
    ]:
        refusal = run(*options)
        assert refusal.returncode == status and message in refusal.stderr, refusal

    short = run("--short", "--repetitions=1")
    assert short.returncode == 0 and "Boost.Context" in short.stdout, short

    # Every variant of every experiment, each of which checks its own result, at small sizes.
    small = ["--filter", "^[^/]*/[^/]*(/(1|2|15))?$"]
    charts = ["--charts", "it's here"] if shutil.which("gnuplot") else []
    full = run(*small, *charts, "--repetitions=1", "--json=out.json", "--csv=out.csv")
    assert full.returncode == 0 and "Crossovers" in full.stdout, full
    from_json = json.loads((work / "out.json").read_text())
    from_csv = list(csv.DictReader((work / "out.csv").read_text().splitlines()))
    assert len(from_json) == len(run(*small, "--list").stdout.split()), from_json
    for record, row in zip(from_json, from_csv, strict=True):
        assert record.keys() == row.keys() and record["cpu"] == row["cpu"], (record, row)
        assert record["median"] == float(row["median"]) > 0 and record["compiler"], (record, row)
    if charts:
        assert (work / charts[1] / "depth.png").read_bytes().startswith(b"\x89PNG")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        subprocess.run([sys.argv[1], "--install", sys.argv[2], "--prefix", directory],
                       check=True, stdout=subprocess.DEVNULL)
        check(Path(directory))
