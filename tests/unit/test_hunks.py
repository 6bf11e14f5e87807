"""The changes that Apply looks for in an edited cell."""

from hypothesis import given, settings
from hypothesis import strategies as st

from ipy_autograd.render.hunks import hunks

# Few different lines, so that most texts repeat some.
TEXTS = st.lists(st.sampled_from(["a", "b", "c", ""]), max_size=8).map("\n".join)


def lines_of(text):
    return [None, *text.rstrip("\n").split("\n"), None]


def places(wanted, lines):
    return [n for n in range(len(lines)) if lines[n : n + len(wanted)] == wanted]


@settings(deadline=None, derandomize=True, database=None, max_examples=300)
@given(TEXTS, TEXTS)
def test_hunks_tell_the_two_texts_apart_and_turn_one_into_the_other(before, after):
    old, new = lines_of(before), lines_of(after)
    result = list(old)
    for hunk in reversed(hunks(before, after)):
        assert not places(hunk.old, new) and not places(hunk.new, old)
        assert len(places(hunk.new, new)) == 1
        (start,) = places(hunk.old, old)
        result[start + hunk.offset : start + hunk.offset + hunk.removed] = hunk.added
    assert result == new


def test_a_line_that_occurs_once_needs_no_neighbour():
    (hunk,) = hunks("a\nh += 1\nb", "a\nh = h + 1\nb")
    assert (hunk.old, hunk.new) == (["h += 1"], ["h = h + 1"])
