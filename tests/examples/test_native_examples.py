import doctest
import runpy
from pathlib import Path

import jax
import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
TUTORIALS = ROOT / "examples" / "tutorials"


def run_tutorial(name, monkeypatch):
    """The script's variables, and how many pictures it drew."""
    pytest.importorskip("skimage")
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    pictures = []
    monkeypatch.setattr(pyplot, "show", lambda: pictures.append(pyplot.close()))
    return runpy.run_path(str(TUTORIALS / f"{name}.py")), len(pictures)


def test_the_composition_tutorial_does_what_it_says(monkeypatch, capsys):
    result, pictures = run_tutorial("composition", monkeypatch)
    assert pictures == 7
    np.testing.assert_allclose(result["policy"].weights[...], [0.7, 0.3, 0], atol=0.005)
    np.testing.assert_allclose(result["scores"], result["mirrored_scores"], rtol=1e-6)
    printed = capsys.readouterr().out
    assert "TypeError: router" in printed and "ValueError: Under jit, every branch" in printed


def test_the_dag_cookbook_does_what_it_says(monkeypatch):
    result, pictures = run_tutorial("dag_cookbook", monkeypatch)
    assert pictures == 3
    shapes = [result[name].shape for name in ("stacked", "averaged", "channels")]
    assert shapes == [(8, 2, 32, 32, 3), (8, 32, 32, 3), (8, 32, 32, 9)]
    np.testing.assert_array_equal(result["unchanged"]["image"], result["bright"])
    np.testing.assert_allclose(result["lifted"]["image"], 0.4 * result["bright"] + 0.1, rtol=1e-6)
    assert result["counts"] == [0, 1] and result["counter"].dark_batches[...] == 3


def test_the_learned_augmentation_stops_short_of_changing_the_label(monkeypatch):
    result, pictures = run_tutorial("learned_augmentation", monkeypatch)
    assert pictures == 3
    assert 25 < result["degrees"][...] < 47 and result["brightness"][...] > 0.5
    assert result["accuracy"] > 0.95


@pytest.mark.parametrize("name", ["composition", "dag_cookbook", "learned_augmentation"])
def test_the_notebook_is_in_step_with_its_script_and_has_its_pictures(name):
    jupytext = pytest.importorskip("jupytext")
    script, notebook = (jupytext.read(TUTORIALS / f"{name}.{suffix}").cells for suffix in ("py", "ipynb"))
    assert [(cell.cell_type, cell.source) for cell in notebook] == [
        (cell.cell_type, cell.source) for cell in script
    ], "Make the notebook again, with the command in docs/native.md."
    for cell in notebook:
        if cell.cell_type == "code" and "\nshow(" in cell.source:
            assert any("image/png" in output.get("data", ()) for output in cell.outputs)


def test_the_learned_policy_finds_the_cameras_mix():
    pytest.importorskip("skimage")
    example = runpy.run_path(str(ROOT / "examples" / "learned_policy.py"))
    assert example["main"]() == pytest.approx(example["CAMERA"], abs=0.005)


def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(tmp_path, capsys):
    pytest.importorskip("skimage")
    pytest.importorskip("orbax.checkpoint")
    train = runpy.run_path(str(ROOT / "examples" / "resumable_run.py"))["train"]
    unbroken = train(tmp_path / "unbroken", 44)
    # In the middle of an epoch, and of the steps whose gradients add up.
    stopped = train(tmp_path / "resumed", 13)
    resumed = train(tmp_path / "resumed", 44)
    weights = [jax.tree.leaves(trainer.model) for trainer in (unbroken, resumed, stopped)]
    assert all(map(np.array_equal, *weights[:2])) and not any(map(np.array_equal, *weights[1:]))
    printed = capsys.readouterr().out
    assert "from step 13" in printed and int(printed.split()[-1].rstrip("%")) >= 85


@pytest.mark.parametrize("page", ["native", "composition", "pipelines", "batching", "loader"])
def test_the_manuals_examples_run(page):
    text = (ROOT / "docs" / f"{page}.md").read_text().replace("```", "")
    result = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(text, {}, page, None, 0))
    assert result.attempted and not result.failed
