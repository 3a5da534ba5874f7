import subprocess
import sys


def test_the_demo_plays_to_its_end():
    command = [sys.executable, "-m", "bot", "demo"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    for shown in (
        "This PR needs a release notes: label",
        "Picked onto release/1.0",
        "Criteria Category:",
        "It applies cleanly after #5",
        "It is adapted",
        "Board for release/1.0",
        "Notes for release/1.0",
    ):
        assert shown in done.stdout
    assert done.stderr == ""
