"""Each archive in released/ holds the tiny WResVLM recipe's photos, and that release's run after step 12 of 15."""

import re
import tarfile
from pathlib import Path

import pytest

from tests.helpers import ROOT, run, scene
from tests.recipes import exactly, states, tiny_guidance
from wresvlm.guidance.bank import Label
from wresvlm.inference.api import load_restorer


@pytest.mark.parametrize("archive", sorted((ROOT / "tests/released").iterdir()), ids=lambda path: path.name)
def test_a_released_run_resumes_whole(archive, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tiny_guidance(Path())
    with tarfile.open(archive) as files:
        files.extractall(filter="data")
    folder = Path("experiments/wresvlm")
    [before], descriptions = states(folder), (folder / "descriptions.jsonl").read_text()
    assert load_restorer(folder / "models/net_g_best.pth")(scene(0)).shape == scene(0).shape

    result = run("train", "-opt", folder / "options.yml", "--auto_resume")
    assert result.code == 0 and "resuming after step 12" in result.output
    # An option that is new since then must not count as an edit.
    assert set(re.findall(r"(\w+): .* -> ", result.output)) == {"dataroot_gt", "dataroot_lq"}
    after = states(folder)[-1]
    assert after["progress"]["iteration"] == 15
    assert exactly(after["method"]["prompts"]) == exactly(before["method"]["prompts"])
    assert (folder / "descriptions.jsonl").read_text() == descriptions
    old, new = (state["method"]["labels"]["bank"]["labels"] for state in (before, after))
    kept = {key: Label(*label).digest for key, label in new.items() if Label(*label).iteration <= 12}
    assert kept and kept.items() <= {key: Label(*label).digest for key, label in old.items()}.items()
