from typing import NamedTuple

import pytest
from matplotlib import pyplot

import mlsem
from mlsem.cli.main import main

MODEL = "visual =~ x1 + x2 + x3\ntextual =~ x4 + x5 + x6\nspeed =~ x7 + x8 + x9\n"


class Ran(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command in a folder that holds `data.csv`, `model.lav` and the nested `zero.lav`."""
    monkeypatch.chdir(tmp_path)
    mlsem.datasets.holzinger().to_csv("data.csv", index=False)
    (tmp_path / "model.lav").write_text(MODEL)
    (tmp_path / "zero.lav").write_text(MODEL + "visual ~~ 0*textual + 0*speed; textual ~~ 0*speed")

    def run(command, *more):
        try:
            status = main([*command.split(), *more])
        except SystemExit as stop:
            status = stop.code
        return Ran(status, *capsys.readouterr())

    yield run
    pyplot.close("all")
