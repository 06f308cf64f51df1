"""Runs the examples in the manual, and checks its links.

A page's `python` and `sh` blocks run in order, in one process and one scratch folder. A block in any language
but `text` must run here, or follow one of these lines:

    <!-- not run: REASON -->
    <!-- run by: PATH -->          The block is quoted from PATH, a file that the build or the tests run.
    <!-- run by: PATH::TEST -->    That test takes the block from the fixture `manual_block`, and runs it.

Paths start at the project's root.
"""

import ast
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from manual import BLOCK, PAGES, ROOT, Block, blocks_of

OPTIONAL_PACKAGES = ("matplotlib", "onnxscript", "ray", "torch", "torchvision", "transformers")
LACKS_A_PACKAGE = 77

RUNNER = f"""
import json, subprocess, sys
page, blocks = json.load(sys.stdin)
scope = {{"__name__": "__main__"}}
for language, line, code in blocks:
    print(f"---- the block at {{page}}:{{line}}", flush=True)
    if language == "sh":
        subprocess.run(["bash", "-eu", "-o", "pipefail", "-c", code], stdin=subprocess.DEVNULL, check=True)
        continue
    try:
        exec(compile("\\n" * line + code, page, "exec"), scope)
    except ModuleNotFoundError as error:
        if error.name not in {OPTIONAL_PACKAGES}:
            raise
        print(error)
        sys.exit({LACKS_A_PACKAGE})
"""


def runnable(page):
    return [block for block in blocks_of(page) if block.language in ("python", "sh") and not block.excuse]


def name_of(page):
    return page.stem


@pytest.mark.parametrize("page", [page for page in PAGES if runnable(page)], ids=name_of)
def test_examples_run(page, tmp_path):
    result = subprocess.run(
        [sys.executable, "-c", RUNNER],
        input=json.dumps([str(page), [block[:3] for block in runnable(page)]]),
        cwd=tmp_path,
        env=os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=600,
    )
    if result.returncode == LACKS_A_PACKAGE:
        pytest.skip(f"the rest of the page needs `./test --all`: {result.stdout.splitlines()[-1]}")
    assert result.returncode == 0, result.stdout


def fault_of(block):
    """Why a mistake in the block would go unnoticed, if it would."""
    if block.excuse != "run by":
        return None if block.excuse or block.language in ("python", "sh", "text", "") else "nothing runs it"
    path, _, test = block.why.partition("::")
    source = (ROOT / path).read_text()
    if not test:
        return None if " ".join(block.code.split()) in " ".join(source.split()) else "it is no quotation"
    for function in ast.parse(source).body:
        if isinstance(function, ast.FunctionDef) and function.name == test:
            names = [name.id for name in ast.walk(function) if isinstance(name, ast.Name)]
            return None if "manual_block" in names else "the test does not take it"
    return "there is no such test"


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_other_examples_are_accounted_for(page):
    assert {block.line: fault for block in blocks_of(page) if (fault := fault_of(block))} == {}


@pytest.mark.parametrize(
    ("why", "fault"),
    [
        ("tests/python/manual.py", "it is no quotation"),
        ("tests/python/test_docs.py::test_absent", "there is no such test"),
        ("tests/python/test_docs.py::test_links_lead_somewhere", "the test does not take it"),
    ],
)
def test_a_false_claim_to_run_a_block_is_found(why, fault):
    assert fault_of(Block("sh", 1, "perceptops demo", "run by", why)) == fault


def prose_of(page):
    return BLOCK.sub("", page.read_text())


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for path, section in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page)):
        target = page.parent / path if path else page
        assert target.exists(), f"{page.name} links to {path}"
        if section:
            headings = re.findall(r"^#+ (.*)$", prose_of(target), re.MULTILINE)
            assert section in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in headings]
