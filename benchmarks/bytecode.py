"""An installed package has its bytecode, and a checkout may not: compiling is no part of a start."""

import compileall
from pathlib import Path

from tests.support.servers import ROOT


def compile_package(tree=ROOT):
    assert compileall.compile_dir(Path(tree, "src"), quiet=1)
