"""Rerun the benchmarks and write their tables into the docs: python -m benchmarks [NAME ...]

docs/benchmarks.md says which there are. What ``python -m benchmarks.NAME`` prints goes between its lines
``<!-- benchmarks.NAME -->`` and ``<!-- end -->``. A row of the README that repeats a case is kept in step.
"""

import argparse
import re
import subprocess
import sys
from pathlib import Path

from capmetrics_lightning.support.atomic import write_text

ROOT = Path(__file__).parents[1]
PAGE, README = ROOT / "docs/benchmarks.md", ROOT / "README.md"
SECTION = re.compile(r"(<!-- benchmarks\.(\w+) -->\n)(.*?)(<!-- end -->)", re.DOTALL)
TIMED_ROW = re.compile(r"^\| ([^|]+) \|.*× \|$", re.MULTILINE)


def with_output(page: str, name: str, output: str) -> str:
    return SECTION.sub(lambda found: f"{found[1]}{output.strip()}\n{found[4]}" if found[2] == name else found[0], page)


def with_rows_of(page: str, readme: str) -> str:
    rows = {row[1]: row[0] for row in TIMED_ROW.finditer(page)}
    return TIMED_ROW.sub(lambda row: rows.get(row[1], row[0]), readme)


def main() -> None:
    known = [found[2] for found in SECTION.finditer(PAGE.read_text(encoding="utf-8"))]
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"by default all of: {', '.join(known)}")
    names = parser.parse_args().names or known
    if unknown := sorted(set(names) - set(known)):
        parser.error(f"there is no benchmark {', '.join(unknown)}")
    failed = []
    for name in names:
        print(f"benchmarks.{name}", flush=True)
        command = [sys.executable, "-X", "utf8", "-m", f"benchmarks.{name}"]
        run = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, encoding="utf-8")
        print(run.stdout, flush=True)
        if run.returncode:
            failed.append(name)
            continue
        page = with_output(PAGE.read_text(encoding="utf-8"), name, run.stdout)
        write_text(PAGE, page)
        write_text(README, with_rows_of(page, README.read_text(encoding="utf-8")))
    if failed:
        sys.exit(f"These failed, and their tables are unchanged: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
