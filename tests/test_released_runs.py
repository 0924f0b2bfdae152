"""Each archive in released/ is a run of the tiny WResVLM recipe, as that release left it after step 12 of 15."""

import re
import tarfile
from pathlib import Path

import pytest

from tests.helpers import ROOT, run, scene
from tests.recipes import exactly, states, tiny_guidance, write_photos
from wresvlm.inference.api import load_restorer


@pytest.mark.parametrize("archive", sorted((ROOT / "tests/released").iterdir()), ids=lambda path: path.name)
def test_a_released_run_resumes_whole(archive, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_photos(tmp_path)
    tiny_guidance(Path())
    with tarfile.open(archive) as files:
        files.extractall(filter="data")
    folder = Path("experiments/wresvlm")
    [before], descriptions = states(folder), (folder / "descriptions.jsonl").read_text()
    assert load_restorer(folder / "models/net_g_best.pth")(scene(0)).shape == scene(0).shape

    result = run("train", "-opt", folder / "options.yml", "--auto_resume")
    assert result.code == 0 and "resuming after step 12" in result.output
    # An option that is new since then must not count as an edit.
    assert {key.rpartition(":")[2] for key in re.findall(r"(\S+): .* -> ", result.output)} == {
        "dataroot_gt",
        "dataroot_lq",
    }
    after = states(folder)[-1]
    assert after["progress"]["iteration"] == 15
    assert exactly(after["method"]["prompts"]) == exactly(before["method"]["prompts"])
    assert (folder / "descriptions.jsonl").read_text() == descriptions
    old, new = (state["method"]["labels"] for state in (before, after))
    assert new["counts"]["outputs"] == old["counts"]["outputs"] + 6
    assert new["bank"]["labels"].keys() == old["bank"]["labels"].keys()
