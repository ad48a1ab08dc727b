"""A copy of the package, edited as a later release might edit it."""

import shutil

from tests.support.servers import ROOT


class Copy:
    def __init__(self, folder):
        self.package = folder / "concilio"
        self.env = {"PYTHONPATH": str(folder)}
        shutil.copytree(ROOT / "src" / "concilio", self.package)

    def replace(self, module, old, new):
        text = (self.package / module).read_text()
        assert old in text, f"{module} has changed: it no longer holds {old!r}"
        (self.package / module).write_text(text.replace(old, new))
