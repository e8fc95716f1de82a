"""Every example, and every command in the manual, runs as written."""

import json
import os
import re
import subprocess

import jsonschema
import pytest
import yaml

from harness import BUILD, EXAMPLES, SOURCE, run_desim, run_for_error, run_graph

PAGES = [SOURCE / "README.md", *sorted((SOURCE / "docs").glob("*.md"))]
GRAPHS = sorted(EXAMPLES.rglob("*.graph"))
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
FILE_NAME = re.compile(r"(?:#|/\*|//) (\S+\.\w+)(?: \*/)?\n")


@pytest.mark.parametrize("page", PAGES, ids=[page.name for page in PAGES])
def test_page_commands_run_and_links_resolve(page, tmp_path):
    """A block that opens with a file's name is saved, and a shell block is run."""
    environment = {**os.environ, "PATH": f"{BUILD}:{os.environ['PATH']}",
                   "PKG_CONFIG_PATH": f"{BUILD}/.libs/pkgconfig"}
    text = page.read_text()
    for language, body in BLOCK.findall(text):
        name = FILE_NAME.match(body)
        if language == "sh" and "./quickstart" not in body:
            process = subprocess.run(["bash", "-e", "-c", body], cwd=tmp_path, env=environment,
                                     capture_output=True, text=True)
            assert process.returncode == 0, body + process.stderr
        elif name:
            (tmp_path / name[1]).write_text(body)
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists(), link


@pytest.mark.parametrize("graph", GRAPHS, ids=[graph.name for graph in GRAPHS])
def test_example_runs(graph):
    assert run_graph(graph)["time_ps"] > 0


def test_schema_accepts_the_examples_and_rejects_typos():
    validator = jsonschema.Draft7Validator(json.loads(run_desim("schema").stdout))
    validator.check_schema(validator.schema)
    for graph in GRAPHS:
        validator.validate(yaml.safe_load(graph.read_text()))
    for link in ({"type": "wire", "bandwidth": 50}, {"type": "wire", "bandwith": "50GB/s"}):
        assert not validator.is_valid({"components": {"link": link}})


def test_the_reference_is_current():
    committed_text = (SOURCE / "docs" / "reference.md").read_text()
    for section in run_desim("reference").stdout.split("\n## "):
        assert section in committed_text, "run: desim reference -o docs/reference.md"


def test_new_overwrites_nothing(tmp_path):
    (tmp_path / "mine").mkdir()
    assert "exists already" in run_for_error(2, "new", "collective", "mine", cwd=tmp_path)
    assert "collective/ring already" in run_for_error(2, "new", "collective", "ring", cwd=tmp_path)
    assert "expected a name" in run_for_error(2, "new", "collective", "a$(b)", cwd=tmp_path)
    assert os.listdir(tmp_path) == ["mine"] and not os.listdir(tmp_path / "mine")
