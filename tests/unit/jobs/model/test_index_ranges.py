from hypothesis import given
from hypothesis import strategies as st

from trainop.jobs.model.index_ranges import IndexRanges, format_indexes, parse_indexes

INDEX = st.integers(0, 20)
SETS = st.sets(INDEX)


def assert_same(ranges, expected):
    assert list(ranges) == sorted(expected)
    assert (len(ranges), bool(ranges)) == (len(expected), bool(expected))
    assert [index for index in range(-1, 30) if index in ranges] == sorted(expected)
    assert list(ranges.ranges()) == list(IndexRanges(expected).ranges()), "ranges never touch"


@given(st.sets(st.integers(0, 9999)))
def test_index_sets_survive_being_written(indexes):
    assert parse_indexes(format_indexes(indexes)) == indexes


@given(st.lists(st.tuples(st.sampled_from(["add", "discard"]), INDEX)))
def test_it_changes_as_a_set_does(changes):
    ranges, expected = IndexRanges(), set()

    for method, index in changes:
        getattr(ranges, method)(index)
        getattr(expected, method)(index)
        assert_same(ranges, expected)


@given(SETS, SETS, INDEX)
def test_it_combines_as_a_set_does_and_leaves_its_operands_alone(one, other, stop):
    left, right = IndexRanges(one), IndexRanges(other)

    assert_same(left.union(right), one | other)
    assert_same(left.difference(right), one - other)
    assert_same(left & right, one & other)
    assert_same(left.below(stop), {index for index in one if index < stop})
    assert (left, right) == (one, other)


def test_a_range_is_never_expanded():
    huge = IndexRanges(range(10**15)).difference(IndexRanges([7]))

    assert (len(huge), format_indexes(huge)) == (10**15 - 1, f"0-6,8-{10**15 - 1}")


def test_text_that_is_no_range_is_skipped():
    assert parse_indexes("5,x,-1,9-7,1-2,2-3,") == {1, 2, 3, 5}
