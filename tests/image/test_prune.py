import json

from lab.image import cache


def image(folder, key, origin="shipped"):
    (folder / key).mkdir()
    for name in cache.FILES:
        (folder / key / name).touch()
    facts = dict.fromkeys(("guest", "release", "workload", "kernel", "digest"), "x")
    (folder / key / "image.json").write_text(json.dumps(facts | {"key": key, "built": key, "origin": origin}))
    return cache.listing()[-1]


def test_prune_spares_a_namesake_and_what_an_unfinished_run_needs(tmp_path, monkeypatch):
    monkeypatch.setenv("KSMLAB_CACHE", str(tmp_path))
    run = tmp_path / "run"
    run.mkdir()
    (run / "run.json").touch()
    image(tmp_path, "1", origin="mine")
    needed = image(tmp_path, "2")
    needed.keep_for(run)
    image(tmp_path, "3").keep_for(tmp_path / "deleted run")
    image(tmp_path, "4")
    assert [pruned.key for pruned in cache.prune(everything=False)] == ["3"]
    needed.release_from(run)
    assert [pruned.key for pruned in cache.prune(everything=False)] == ["2"]
