"""The examples, and the code in the README and the manual, run as written."""

import logging
import os
import re
import runpy
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
DOWNLOADS = Path(os.environ.get("RETHINKING_DATA", "")).resolve()
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if "```python" in page.read_text(encoding="utf-8")
]


def fenced(page, language):
    return "".join(re.findall(f"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.S))


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, caplog):
    """Run a script in an empty folder, in this process: a new one would import Bambi again."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "examples")
    for name in ("bambi", "pymc"):  # the examples quieten these, and caplog restores them
        caplog.set_level(logging.getLogger(name).level, name)

    def printed_by(script, *arguments):
        monkeypatch.setattr(sys, "argv", ["", *map(str, arguments)])
        runpy.run_path(str(script), run_name="__main__")
        return capsys.readouterr().out

    return printed_by


def run_example(run, name, *arguments):
    return run(ROOT / "examples" / f"{name}.py", "--quick", "--out", "out", *arguments)


@pytest.mark.parametrize(
    ("name", "printed", "pictures"),
    [
        ("quickstart", r"pzy .* (2\.9|3\.[01])\d", 1),
        ("hills", r"Knock Hill +0\.00\d +vertical outlier", 3),
        ("toy", r"pzy: slope 0\.[6-9]", 1),
        ("classic_sets", r"log_te +\(1\.96, 3\.98\)", 15),
        ("overfitting", "in sample +refits +PSIS +WAIC +gap", 1),
        ("causes", r"pzy\n.*\ntreatment \+ fungus +0 .* -?0\.[0-3]\d*\n", 1),
        ("group_effects", "Lowest median weight of a group: 1.00", 1),
        ("quantiles", r"0\.1 +0\.4\d +0\.4\d +0\.0\d", 1),
        ("plain_pymc", r"slope +(2\.[89]|3)", 0),
    ],
)
def test_examples(name, printed, pictures, tmp_path, run):
    assert re.search(printed, run_example(run, name))
    assert len(list(tmp_path.glob("out/*.png"))) == pictures


@pytest.mark.parametrize(
    ("name", "option", "file", "printed"),
    [
        ("influence", [], "WaffleDivorce.csv", "Idaho"),
        ("overfitting", ["--primates"], "Primates301.csv", "refits"),
    ],
)
def test_examples_on_downloaded_data(name, option, file, printed, tmp_path, run):
    path = DOWNLOADS / file
    if not path.exists():
        pytest.skip(f"set RETHINKING_DATA to a folder with {file}")
    assert printed in run_example(run, name, *option, path)
    assert len(list(tmp_path.glob("out/*.png"))) == 1


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_code_in_the_docs(page, tmp_path, run):
    """No page may raise an error or a PZYWarning, and the worked analysis prints what it shows."""
    (script := tmp_path / "page.py").write_text(fenced(page, "python"), encoding="utf-8")
    printed = run(script)
    if page.name == "analysis.md":
        assert_same_output(fenced(page, "text"), printed)


def assert_same_output(shown, printed):
    """Compare each line's words, and its first number up to another machine's draws."""
    number = re.compile(r"(?<= )-?\d[\d,]*\.?\d*")
    # PyMC's progress bar goes to the same stream, between the prediction and the last table.
    printed = iter(printed.splitlines())
    for line in filter(None, shown.splitlines()):
        words = number.sub("", line).split()
        match = next((row for row in printed if number.sub("", row).split() == words), None)
        assert match is not None, line
        if words != line.split():
            old, new = (float(number.search(row)[0].replace(",", "")) for row in (line, match))
            assert new == pytest.approx(old, rel=0.1), line
