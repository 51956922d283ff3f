import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nightcrew.repo.stacks.catalog import STACKS
from nightcrew.repo.stacks.versions import choose_version


@pytest.mark.parametrize(
    ("stack", "asked", "chosen"),
    [
        ("python", "3.10", "3.10"),
        ("python", "3", "3.11"),
        ("python", "==3.12.*", "3.12"),
        ("python", ">=2.7, !=3.0.*, <4", "3.11"),
        ("python", ">=3.8,!=3.11.*", "3.12"),
        ("python", ">=3.7,<3.11", "3.10"),
        ("python", "~=3.9", "3.11"),
        ("python", "~=3.9.0", "3.9"),
        ("python", "^3.12", "3.12"),
        ("python", ">=3.12.1,<3.12.5", "3.12.1"),
        ("node", "v20.11.1", "20.11.1"),
        ("node", "18.x", "18"),
        ("node", "^18.18 || ^20", "20"),
        ("node", "16 - 18", "18"),
        ("node", ">=40", "40"),
        ("node", "*", None),
        ("ruby", "~> 2.7.1", "2.7"),
    ],
)
def test_a_request_gets_the_nearest_version_that_meets_it(stack, asked, chosen):
    assert choose_version(STACKS[stack], asked) == chosen


@given(st.sampled_from(list(STACKS)), st.text("0123.<>=!~^|,x -v;$\n٣"))
def test_only_digits_and_dots_reach_an_image_build(stack, asked):
    chosen = choose_version(STACKS[stack], asked)
    assert chosen is None or re.fullmatch(r"[0-9]+(\.[0-9]+){0,2}", chosen)
