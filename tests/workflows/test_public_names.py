"""`eida.__all__`, its type stub and its docstrings."""

import ast
import inspect
import re
import subprocess
import sys
from annotationlib import Format
from pathlib import Path

import pytest

import eida

WORKFLOW_NAMES = [
    name
    for name, module in eida._MODULE_BY_NAME.items()
    if module.startswith(("eida.workflows", "eida.backends"))
]


def test_stub_declares_every_exported_name_from_its_module():
    stub = ast.parse(Path(eida.__file__).with_suffix(".pyi").read_text())
    imports = [node for node in stub.body if isinstance(node, ast.ImportFrom)]
    assert {alias.name: node.module for node in imports for alias in node.names} == eida._MODULE_BY_NAME
    assert set(ast.literal_eval(stub.body[-1].value)) == set(eida.__all__)
    assert all(getattr(eida, name).__name__ == name for name in eida.__all__)


def test_unknown_name_raises_attribute_error():
    assert not hasattr(eida, "train")


@pytest.mark.parametrize("name", WORKFLOW_NAMES)
def test_docstring_documents_every_parameter(name):
    member = getattr(eida, name)
    documented = set(re.findall(r"^    \**(\w+):", inspect.getdoc(member), re.MULTILINE))
    assert set(inspect.signature(member, annotation_format=Format.STRING).parameters) <= documented


def test_deployment_names_import_without_training_dependencies():
    script = (
        "import sys; sys.modules.update(torch=None, pandas=None, scipy=None, matplotlib=None, filelock=None); "
        "from eida import RosConfig, SafeController, drive_to_goal, export_policy, generate_platform, run_go2_bridge"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
