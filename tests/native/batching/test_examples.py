import doctest
from pathlib import Path

import pytest

import native._batching as batching

MANUAL = Path(__file__).parents[3] / "docs" / "batching.md"


def assert_examples_pass(text, name):
    text = text.replace("```", "")
    result = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(text, {}, name, None, 0))
    assert result.attempted > 0
    assert result.failed == 0


@pytest.mark.parametrize("name", sorted(set(batching.__all__) - {"BatchRemainderStrategy"}))
def test_the_docstring_example_runs(name):
    assert_examples_pass(getattr(batching, name).__doc__, name)


def test_the_manuals_examples_run():
    assert_examples_pass(MANUAL.read_text(), MANUAL.name)
