"""Spreadsheets, packed text and mixed blanks give what the plain file gives."""

import datetime
import gzip
import zipfile
from functools import partial

import numpy as np
import openpyxl
import pandas as pd
import pytest

from spikecli.core.errors import InputError
from spikecli.core.seeds import Draw
from spikecli.data import File
from spikecli.data.tables import formats
from spikecli.runs.record import file_hash

TABLE = pd.DataFrame(
    {
        "site": ["north", "Süd", "north"],
        "wet": [True, False, True],
        "day": pd.to_datetime(["2019-01-02 06:30", "2019-03-04 00:00", "2020-02-29 23:59"]),
        "at": [datetime.time(6), datetime.time(7, 30), datetime.time(23, 59, 59)],
        "rain": [1.234, 1 / 4096, 7],
        "y": [-3, 4.5, 1e-7],
    }
)


def rows_of(path, **options):
    train = File(path, **{"target": "y", "test_fraction": 0} | options).load(Draw()).train
    return np.column_stack([train.inputs, train.y]).tolist()


@pytest.fixture
def workbook(tmp_path):
    def write(merged=(), **sheets):
        book = openpyxl.Workbook()
        for name, rows in sheets.items():  # The first sheet, "Sheet", stays empty.
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
            for cells in merged:
                sheet.merge_cells(cells)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return write


@pytest.mark.parametrize(
    "suffix",
    ["csv.gz", "csv.bz2", "csv.xz", "zip", "xlsx", "parquet", "feather", "jsonl.gz", "json"],
)
def test_every_format_gives_the_plain_file_s_numbers(tmp_path, suffix):
    TABLE.to_csv(tmp_path / "plain.csv", index=False)
    records = partial(TABLE.to_json, orient="records", date_format="iso", double_precision=15)
    write = {
        "xlsx": partial(TABLE.to_excel, index=False),
        "parquet": TABLE.to_parquet,
        "feather": TABLE.to_feather,
        "jsonl.gz": partial(records, lines=True),
        "json": records,
    }.get(suffix, partial(TABLE.to_csv, index=False))
    write(tmp_path / f"data.{suffix}")
    assert rows_of(tmp_path / f"data.{suffix}") == rows_of(tmp_path / "plain.csv")


def test_sheets_are_chosen_aloud_by_name_or_by_number(noted, workbook):
    path = workbook(Notes=[["by", "me"]], Train=[["a", "y"], [1, 2]], Test=[["y", "a"], [4, 3]])
    with noted("'Train' is read, not 'Notes', 'Test'"):
        assert rows_of(path) == [[1, 2]]
    assert rows_of(path, sheet="test") == rows_of(path, sheet=4) == [[3, 4]]
    both = File(path, "y", test_path=path, sheet="Train", test_sheet="Test").load(Draw())
    assert (both.train.y.tolist(), both.test.y.tolist()) == ([2], [4])
    with pytest.raises(InputError, match=r"no sheet 'Other'.* 'Train', 'Test'"):
        rows_of(path, sheet="Other")


def test_a_sheet_as_people_lay_it_out(workbook):
    hours = datetime.timedelta(hours=36)
    rows = [[], [None, "Harvest"], [None, "site", "a", "span", "y"], [None, "p", 1.234, hours, 1]]
    rows += [[None, None, "2,5", hours, 0], [], [None, "q", "n/a", hours, 3]]
    path = workbook(merged=["B4:B5"], Data=rows)
    with pytest.raises(InputError, match="row 7"):
        rows_of(path, missing="refuse")
    assert rows_of(path, header=3, skip_lines=[7]) == [[1, 1.234, 1.5, 1], [1, 2.5, 1.5, 0]]


def test_a_coloured_cell_far_away_is_no_content(workbook):
    book = openpyxl.load_workbook(path := workbook(Data=[["a", "y"], [1, 2]]))
    book["Data"]["Z1048576"].fill = openpyxl.styles.PatternFill("solid", fgColor="FF0000")
    book.save(path)
    assert rows_of(path) == [[1, 2]]


def test_a_folder_of_parquet_files_is_one_table(tmp_path):
    frame = pd.DataFrame({"a": [1.5, 2.5, 3.5], "y": [4, 5, 6], "part": [7, 7, 8]})
    frame.to_parquet(tmp_path / "parts", partition_cols=["part"])
    assert rows_of(tmp_path / "parts") == [[1.5, 7, 4], [2.5, 7, 5], [3.5, 8, 6]]
    before = file_hash(tmp_path / "parts")
    frame.assign(part=9).to_parquet(tmp_path / "parts", partition_cols=["part"])
    assert file_hash(tmp_path / "parts") != before


def test_arff_keeps_its_nominal_columns(tmp_path):
    header = "% Plants\n@relation p\n@attribute w numeric\n@attribute k {2,4}\n@attribute y {0,1}\n"
    (path := tmp_path / "p.arff").write_text(header + "@data\n1.5,2,0\n?,4,1\n2.5,4,1\n1,2,0\n")
    data = File(path, "y", test_fraction=0).load(Draw())
    assert data.units.input_names == ("w", "w is missing", "k=2", "k=4")
    assert (data.task.classes, data.train.inputs[1].tolist()) == (("0", "1"), [5 / 3, 1, 0, 1])


@pytest.mark.parametrize(("name", "options"), [("a.libsvm", {}), ("a9a", {"header": "none"})])
@pytest.mark.filterwarnings("ignore:dataset.header has no effect")
def test_libsvm(tmp_path, name, options):
    (path := tmp_path / name).write_text("+1 2:10 3:1.5\n-1 1:0.5\n")
    assert rows_of(path, **options) == [[0, 10, 1.5, 1], [0.5, 0, 0, -1]]
    units = File(path, "y", test_fraction=0).load(Draw()).units
    path.write_text("0 1:2\n0 1:3\n")
    assert File(path).read_for(units).inputs.tolist() == [[2, 0, 0], [3, 0, 0]]


@pytest.mark.slow
def test_a_stray_cell_far_away_is_refused_before_it_fills_the_memory(workbook):
    book = openpyxl.load_workbook(path := workbook(Data=[["a", "y"], [1, 2]]))
    book["Data"]["ZZ50000"] = "oops"
    book.save(path)
    with pytest.raises(InputError, match=r"35,100,000 cells .* the limit is"):
        rows_of(path)


@pytest.mark.parametrize("name", ["data.csv.gz", "data.zip"])
def test_the_limit_applies_to_what_is_unpacked(tmp_path, monkeypatch, name):
    monkeypatch.setattr(formats, "MOST_TEXT_BYTES", 1000)
    pd.DataFrame({"a": [1] * 1000, "y": 2}).to_csv(tmp_path / name, index=False)
    assert (tmp_path / name).stat().st_size < 1000
    with pytest.raises(InputError, match="unpacks to too much text: the limit is 1,000"):
        rows_of(tmp_path / name)


def test_nothing_past_the_limit_is_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "MOST_TEXT_BYTES", 1000)
    (path := tmp_path / "data.csv.gz").write_bytes(gzip.compress(b"1,2\n" * 250_000)[:-9])
    with pytest.raises(InputError, match="too much text"):  # The damaged end is never reached.
        rows_of(path)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("cut.csv.gz", gzip.compress(b"a,y\n1,2\n3,4\n")[:-9]),
        *(
            (f"plain.{suffix}", b"a,y\n1,2\n")
            for suffix in ("gz", "bz2", "xz", "zip", "xls", "ods")
        ),
        ("data.tar.gz", gzip.compress(b"a,y\n1,2\n")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_or_foreign_file_is_refused(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match="cannot be read"):
        rows_of(tmp_path / name)


def test_an_archive_must_hold_one_table(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "data.zip", "w") as packed:
        packed.writestr("folder/data.csv", "a,y\n1,2\n")
        packed.writestr("__MACOSX/folder/._data.csv", "\0")
    assert rows_of(path) == [[1, 2]]
    with zipfile.ZipFile(path, "a") as packed:
        packed.writestr("more.csv", "a,y\n1,2\n")
    with pytest.raises(InputError, match=r"holds 'folder/data\.csv', 'more\.csv'"):
        rows_of(path)


@pytest.mark.parametrize(
    "content",
    [
        '22.0   8   3040     \t"model a 0"\n30.3   4   1904     \t"model b 1"\n',
        '22.0\t8 3040 "model a 0"\n30.3\t4\t1904\t"model b 1"\n',
        '\t22.0\t\t8\t3040\t"model a 0"\n\t30.3\t4\t1904\t"model b 1"\n',
    ],
)
def test_spaces_and_tabs_separate_together(tmp_path, content):
    (path := tmp_path / "cars.data").write_text(content)
    options = {"header": "none", "target": "column1"}
    data = File(path, test_fraction=0, **options).load(Draw())
    assert data.train.cells.to_numpy().tolist() == [[8, 3040, "model a 0"], [4, 1904, "model b 1"]]


def test_spaces_within_the_cells_of_a_tab_separated_file_stay(tmp_path):
    (path := tmp_path / "data.tsv").write_text("New York\t1 200\t3\nSan Jose\t2 400\t4\n")
    assert rows_of(path, header="none", target="column3") == [[1, 0, 1200, 3], [0, 1, 2400, 4]]
