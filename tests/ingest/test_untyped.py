import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from webmcp_stats.loading.assembling.batch import UntypedRows


@settings(derandomize=True, deadline=None)
@given(st.lists(st.lists(st.dictionaries(st.sampled_from("abc"), st.integers(0, 99)), max_size=5), min_size=1))
def test_rows_with_any_fields_in_any_order_become_the_columns_that_arrow_makes(groups):
    waiting, rows = UntypedRows(), [row for group in groups for row in group]
    for group in groups:
        waiting.extend(group)
    names = list(dict.fromkeys(name for row in rows for name in row))
    expected = pa.Table.from_pylist(rows, pa.schema([(name, pa.int64()) for name in names])).to_pydict()
    assert waiting.size == len(rows)
    assert list(waiting.columns().items()) == list(expected.items())


def test_rows_and_columns_may_come_in_any_order():
    waiting = UntypedRows()
    waiting.extend([{"a": 1, "b": 2}])
    waiting.extend_columns({"a": [3], "b": [4]}, 1)
    waiting.extend_columns({"a": [5, 7], "b": [6, 8]}, 2)
    waiting.extend([{"a": 9, "b": 10}])
    waiting.extend_columns({"c": [11, 12]}, 2)
    assert waiting.columns() == {
        "a": [1, 3, 5, 7, 9, None, None],
        "b": [2, 4, 6, 8, 10, None, None],
        "c": [None] * 5 + [11, 12],
    }
