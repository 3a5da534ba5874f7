"""The comparison finds what it should, shown on invented recordings."""

import json

from tests.conformance.second_opinion import compare, main

LABELS = "/repos/o/r/labels"


def recording(path, status, body):
    lines = ["https", "GET", "api.github.com", "None", path, "{}", "None", status, "[]"]
    return "\n".join([*map(str, lines), json.dumps(body), "", ""])


async def test_each_kind_of_difference_is_found(tmp_path):
    recordings = {
        "same": recording(LABELS, 200, [{"name": "bug"}]),
        "same-error": recording("/users/nobody", 404, {"message": "Not Found"}),
        "not-ours": recording("/gists", 200, []),
        "model": recording(LABELS, 200, [{"title": "bug"}]),
        "status": recording(LABELS, 202, []),
        "shape": recording("/repos/o/r", 404, {"message": "Not Found", "errors": ["Why"]}),
    }
    for name, text in recordings.items():
        (tmp_path / f"{name}.txt").write_text(text)
    counts, _, problems = await compare(tmp_path, tmp_path / "github")
    assert sorted(problems.values()) == ["model.txt", "shape.txt", "status.txt"]
    assert (counts["recorded"], counts["ours"]) == (6, 5)


async def test_no_recordings_is_a_failure(tmp_path):
    assert "No recordings" in await main(tmp_path)
