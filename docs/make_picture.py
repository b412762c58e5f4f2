"""Draws the README's picture from a bare run."""

import tempfile
from pathlib import Path

import evolve
from evolve.report.plots import CARD, render
from evolve.store.directory import DirectoryStore
from evolve.store.run import StoredRun

with tempfile.TemporaryDirectory() as directory:
    figures = StoredRun(DirectoryStore(evolve.run(out=directory).directory)).figures
panels = [figures["fit"][0], figures["experts"][0]]
Path(__file__).with_name("signal.png").write_bytes(render(panels, CARD))
