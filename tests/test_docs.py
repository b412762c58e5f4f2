import os
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import pytest

import evolve
from tests.support import CONFIGS, ROOT, cli

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("name", ["api", "config"])
def test_the_references_match_the_code(name):
    maker = runpy.run_path(str(ROOT / f"docs/make_{name}_reference.py"))
    assert maker["PAGE"].read_text(encoding="utf-8") == maker["reference"]()


@pytest.mark.parametrize("page", [page for page in PAGES if "```python" in page.read_text("utf-8")])
def test_the_python_examples_run(page, capsys, brief_fits):
    Path("configs").symlink_to(ROOT / "configs")
    exec("".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)), {})
    assert capsys.readouterr().out


def quick_commands(page):
    """Not those that install, need a cluster, or search for half a minute."""
    blocks = re.findall(r"```sh\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    lines = "".join(blocks).splitlines()
    return [x for x in lines if x.startswith("evolve") and not re.search("--address|schedule-", x)]


@pytest.mark.parametrize("page", [*filter(quick_commands, PAGES)], ids=lambda page: page.name)
def test_the_quick_commands_run_as_written(page, brief_fits, monkeypatch):
    if page.stem == "solver-tutorial" and not shutil.which("ngspice"):
        pytest.skip("needs ngspice")
    Path("configs").symlink_to(CONFIGS)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    for command in quick_commands(page):
        done = cli(*shlex.split(command.partition(" > ")[0], comments=True)[1:])
        assert done.returncode == 0, (command, done.stderr)
    assert page.stem == "files" or list(Path("runs").glob("*/run.sqlite"))


@pytest.mark.parametrize("config", sorted(CONFIGS.glob("*.toml")), ids=lambda config: config.name)
def test_each_config_runs_when_cut_short(config, brief_fits):
    brief = {"stop.generations": 1, "evaluation.timeout": None}
    if config.stem == "filter" and not shutil.which("ngspice"):
        pytest.skip("needs ngspice")
    if config.name.startswith("schedule"):
        brief |= {"problem.epochs": 20, "problem.fresh_starts": 2}
    result = evolve.run(config, overrides=brief, executor="inline")
    assert result.evaluations > result.failures


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_table_has_as_many_cells_in_every_row(page):
    for table in re.findall(r"(?:^\|.*\n)+", page.read_text("utf-8"), re.MULTILINE):
        assert len({len(re.findall(r"(?<!\\)\|", row)) for row in table.splitlines()}) == 1, table
