"""The commands that write the benchmarks' tables and check a GPU. No time is judged here."""

import os
import subprocess
import sys

from benchmarks.__main__ import PAGE, README, ROOT, SECTION, TIMED_ROW, with_output, with_rows_of


def test_only_the_named_table_and_its_copy_in_the_readme_change():
    page = "Text\n<!-- benchmarks.a -->\nold\n<!-- end -->\n<!-- benchmarks.b -->\nkept\n<!-- end -->\n"
    row = r"| Step \1 | 2 s | 1 s | 2.0× |"
    written = with_output(page, "a", f"{row}\n\n")
    assert written == page.replace("old", row)
    assert with_rows_of(written, "Top\n| Step \\1 | 9 s | 1 s | 9.0× |\n| a | b |\n") == f"Top\n{row}\n| a | b |\n"


def test_the_check_of_a_gpu_passes_on_the_cpu_without_java_or_data():
    environment = {**os.environ, "PATH": "", "CAPMETRICS_TEST_DATA": ""}
    command = [sys.executable, "-X", "utf8", "-m", "benchmarks.gpu", "--device", "cpu", "--quick"]
    output = subprocess.check_output(command, cwd=ROOT, env=environment, encoding="utf-8")
    assert output.count("| passed |") == 5
    assert TIMED_ROW.search(output)


def test_every_timing_script_has_a_table_and_the_readme_repeats_current_figures():
    page, readme = (path.read_text(encoding="utf-8") for path in (PAGE, README))
    tables = {found[2]: found[3].strip() for found in SECTION.finditer(page)}
    timed = {path.stem for path in ROOT.glob("benchmarks/*.py") if "print_row" in path.read_text(encoding="utf-8")}
    assert timed - {"timing"} <= {name for name, table in tables.items() if table}
    assert [row[0] for row in TIMED_ROW.finditer(readme) if row[0] not in page] == []
