"""Concilio's default protocol, which groups the drafts into positions and has each case checked."""

from benchmarks.peers import on_concilio
from tests.support.workloads import DRONE


def runner(url, folder):
    ceremony = folder / DRONE.name
    ceremony.write_text(DRONE.read_text().replace("positions: false", "positions: true"))
    return on_concilio.runner(url, folder, ceremony)
