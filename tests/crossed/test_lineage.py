"""A later run on an earlier one's stored sources knows what that one did not read."""

from concilio.testing import Scripted, findings


async def test_a_skipped_file_is_still_a_finding_until_it_is_read(engine, tmp_path):
    (folder := tmp_path / "plans").mkdir()
    (folder / "a.txt").write_text("Build it.")
    (folder / "b.txt").write_bytes(b"\0\1\2")
    step = {"id": "find", "kind": "unite", "config": {"prompt": "Look.", "subject": "plans"}}
    model = Scripted("Yes.", find=findings())
    first = await engine.run({"steps": [step]}, sources=[folder], model=model)
    followed = await engine.ask("And then?", follow=first.id, model=model)
    as_a_server = await engine.prepare_revisit(first, may_read=lambda _: False, model=model)
    stored = await engine.start(as_a_server)
    (folder / "b.txt").write_text("Paint it.")
    read_again = await engine.revisit(stored.id, model=model)

    assert [it.file for it in stored.steps[0].open_findings] == ["plans/b.txt"]
    assert (followed.skipped, read_again.skipped) == (first.skipped, [])
