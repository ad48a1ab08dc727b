"""A checkout may lack the bytecode that an installed package has, and would start slower."""

import compileall
from pathlib import Path

from tests.support.servers import ROOT


def compile_package(tree=ROOT):
    assert compileall.compile_dir(Path(tree, "src"), quiet=1)
