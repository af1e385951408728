import csv
import os

import pandas as pd
import pyarrow as pa
import pytest

from pasca.deliver.tables import write_table
from pasca.errors import InputError

FORMULAS = [
    "=1+1",
    "+A1",
    "-2+3",
    "@SUM(A1)",
    "\t=1",
    "\r=1",
    "  =1",
    "\uff1d1",
    "-1\n=1",
    '=A("b")',
]
HARMLESS = ["-1", "+47", "-1.5e-3", "007", "9223372036854775807", "a=b", "São", 'a,"b"\nc', "'a"]


def rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_no_cell_runs_as_a_formula_and_other_text_is_unchanged(tmp_path, dtype):
    write_table(pd.DataFrame({"id": FORMULAS + HARMLESS}, dtype=dtype), tmp_path / "t.csv")
    cells = [cell for [cell] in rows(tmp_path / "t.csv")[1:]]
    assert cells == ["'" + formula for formula in FORMULAS] + HARMLESS


def test_no_header_runs_as_a_formula(tmp_path):
    write_table(pa.table({name: [1] for name in FORMULAS + HARMLESS}), tmp_path / "t.csv")
    assert rows(tmp_path / "t.csv")[0] == ["'" + formula for formula in FORMULAS] + HARMLESS


def test_a_plain_table_has_no_quotes(tmp_path):
    table = pa.table({"id": ["-1", None], "score": pa.array([-0.1, None], pa.float32())})
    write_table(table, tmp_path / "new" / "t.csv")
    assert (tmp_path / "new" / "t.csv").read_bytes() == b"id,score\n-1,-0.1\n,\n"


def test_an_empty_table_keeps_its_header(tmp_path):
    write_table(pd.DataFrame({"id": pd.Series([], dtype=str), "score": []}), tmp_path / "t.csv")
    assert rows(tmp_path / "t.csv") == [["id", "score"]]


def test_parquet_keeps_all_text(tmp_path):
    frame = pd.DataFrame({"=id": FORMULAS + HARMLESS})
    write_table(frame, tmp_path / "t.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "t.parquet"), frame)


def test_an_unwritable_place_is_refused(tmp_path):
    (tmp_path / "file").touch()
    for place in (tmp_path, tmp_path / "file" / "t.csv", tmp_path / ("long" * 100)):
        with pytest.raises(InputError, match="Cannot write"):
            write_table(pa.table({"id": ["a"]}), place)
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "t.csv").write_text("old")
    with pytest.raises(pa.ArrowException):
        write_table(pa.table({"lists": [[1, 2]]}), tmp_path / "t.csv")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_link_and_the_files_permissions_survive(tmp_path):
    private, link = tmp_path / "private.csv", tmp_path / "link.csv"
    private.touch(0o600)
    link.symlink_to(private)
    write_table(pa.table({"id": ["a"]}), link)
    assert private.read_text() == "id\na\n"
    assert private.stat().st_mode & 0o777 == 0o600


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with os.fdopen(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)) as reader:
        write_table(pa.table({"id": ["a"]}), tmp_path / "pipe")
        assert reader.read() == "id\na\n"
