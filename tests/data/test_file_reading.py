"""Files as people save them give the clean file's numbers, or name the option that settles them."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import example, given
from hypothesis import strategies as st
from omegaconf import OmegaConf

from spikecli.core.errors import InputError, SpikeWarning
from spikecli.core.seeds import Draw
from spikecli.data import File
from spikecli.data.names import option
from spikecli.data.tables import formats

CLEAN = "a,b c,y\n1.5,1200,-3\n0.25,7,4.5\n"
ROWS = [[1.5, 1200, -3], [0.25, 7, 4.5]]
FRAME = pd.DataFrame(ROWS, columns=["a", "b c", "y"])


def rows_of(path, **options):
    train = File(path, **{"target": "y", "test_fraction": 0} | options).load(Draw()).train
    return np.column_stack([train.inputs, train.y]).tolist()


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "data.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return rows_of(path, **options)

    return read


def typed(override):
    """What an override means after it has passed through a shell and Hydra."""
    (word,) = shlex.split(override)
    parsed = OverridesParser.create().parse_override(word)
    key = parsed.key_or_group.removeprefix("dataset.")
    return OmegaConf.to_container(OmegaConf.create({key: parsed.value()}), resolve=True)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n  \n,,\n"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " | "),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", ";").replace(".", ","),
        ' A ,"B_\nC", Y\n1.5, 1.2E+3 ,−3\n.25,+7.,"4.5"',
        '  a  "b c"  y \n 1.5  1200  -3\n 0.25  7  4.5\n',
        'a,b c,y\n1.5,"1,200.0",-3\n0.25,7,4.5\n',
        'a,b c,y\n"1,5",1200,-3\n"0,25",7,"4,5"\n',
        "a;b c;y\n1,5;1.200,0;-3\n0,25;7;4,5\n",
        "a;b c;y\n1,5;1\u00a0200;-3\n0,25;7;4,5\n",
        "a;b c;y\n1.5;1'200;-3\n0.25;7;4.5\n",
        CLEAN.replace("1200", '"1,200"'),
        CLEAN.replace("y\n", "y\nm,s,kg\n"),
        CLEAN + "1,2,NaN\n",
        CLEAN + "Source: the office of statistics\n",
        CLEAN + "Source: the office of statistics,,\n",
        CLEAN.replace("-3\n", "-3\na,b c,y\n# a break\n#7,8,9\n"),
        '# made by hand, "in part\n#\n# ' + CLEAN,
        'a, "b c", y, n\n1.5, 1200, -3, "p, q"\n0.25, 7, 4.5, r\n',
        'a,b c,y,n\n1.5,1200,-3,"Big" one\n0.25,7,4.5,' + "x" * 200_000,
        'a\tb c\ty\tn\n1.5\t1200\t-3\t"Big one\n0.25\t7\t4.5\t"Big" one\n',
        '"a" "b c" "y"\n"1" 1.5 1200 -3\n"2" 0.25 7 4.5\n',
        "y,note,b c,a,note\n-3,p;q\0,1200,1.5,\n4.5,r;s,7,0.25,\n",
    ],
    ids=lambda content: content[:60],
)
def test_saved_forms_give_the_clean_numbers(read, content):
    assert read(content, features=["a", "b c"]) == ROWS


@pytest.mark.parametrize("title", ["Results, 2024", "Results,,", "Target,y", "sep=,", "in,put,out"])
def test_a_title_is_left_out_aloud(noted, read, title):
    with noted("above line 3"):
        assert read(f"{title}\n\n{CLEAN}") == ROWS
    assert read(f"{title}\n\n{CLEAN}", header=3) == ROWS


@pytest.mark.parametrize(
    ("content", "cause", "override"),
    [
        (CLEAN + "1,2,inf\n", "'inf' is not a finite", "skip_lines"),
        (CLEAN + "1,2,1e999\n", "'1e999' is not a finite", "skip_lines"),
        (CLEAN + "1,2,1_0\n", "'1_0' is not a finite", "skip_lines"),
        (CLEAN + '1,2,"1,5"\n', "'1,5' does not have the decimal mark", "skip_lines"),
        (CLEAN + "1,2\n", "line 4 has 2 cells, and the table has 3", "skip_lines"),
        (CLEAN + "1,2,345,6\n", "line 4 has 4 cells", "skip_lines"),
        (CLEAN.replace("a", "ä").encode("cp1252"), "not utf-8", "encoding"),
    ],
)
def test_the_option_in_the_message_settles_the_file(read, content, cause, override):
    with pytest.raises(InputError, match=cause) as caught:
        read(content)
    pattern = rf"'dataset\.{override}=.*?\]'|dataset\.{override}=\w+"
    options = typed(re.search(pattern, str(caught.value)).group())
    assert read(content, **options) == ROWS


@example('a\\"${b}\\${c}\\')
@example("null")
@example("1e3")
@given(st.text("ab1 '\"\\${}[],=*é", min_size=1))
def test_suggested_overrides_survive_the_shell_and_hydra(name):
    assert typed(option("ignore", [name, "b"])) == {"ignore": [name, "b"]}


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ("", {}, "no rows"),
        ("a,y\n", {}, "no rows"),
        ("y\n1\n", {}, "no column left"),
        (CLEAN, {"target": None}, "dataset.target must .* 'a', 'b c', 'y'"),
        (CLEAN, {"target": "bcd"}, "no column 'bcd' .* Did you mean 'b c'"),
        (CLEAN, {"ignore": ["z"]}, r"no column 'z' \(dataset.ignore"),
        (CLEAN, {"features": ["a", "Y"]}, "'y' .* twice"),
        (CLEAN, {"header": 9}, "blank or absent"),
        (CLEAN, {"separator": "tab"}, "'a,b c,y'.* dataset.separator=tab"),
        ("a,a,y\n1,2,3\n", {}, "columns 1, 2 all have the name 'a'"),
        ('a,n,y\n1,"p\n\nq",2\n\n3,r,x\n', {"features": ["a"]}, "line 6, column 'y'"),
        ('a,y,n\n1,2,p\n3,4,"q\n5,6,r\n', {"features": ["a"]}, "line 3 .* quotation mark"),
        ("a,y,n\n1,2,p\n3,4\n", {"features": ["a"]}, "line 3 has 2 cells"),
        ("a,b,y\n1,5 kg,2\n3,4 lb,5\n", {"features": ["a", "b"]}, r"'dataset.features=\[a\]'"),
        ("a,y\n1,\n,2\n", {"missing": "drop"}, "no row with a value"),
        ("a,y\n1,2\n3,x\n", {"missing": "drop"}, "line 3, column 'y'"),
        (CLEAN.encode("utf-16-le"), {}, "dataset.encoding=utf-16"),
    ],
)
def test_refusals_name_the_cause(read, content, options, cause):
    with pytest.raises(InputError, match=cause):
        read(content, **options)


@pytest.mark.parametrize(
    ("cell", "point", "comma"), [("1.234", 1.234, 1234), ("1,234", 1234, 1.234)]
)
def test_an_ambiguous_number_is_never_guessed(read, cell, point, comma):
    content = f"a;y\n{cell};5\n"
    with pytest.raises(InputError, match=r"dataset\.decimal=point .* dataset\.decimal=comma"):
        read(content)
    assert read(content, decimal="point") == [[point, 5]]
    assert read(content, decimal="comma") == [[comma, 5]]


def test_a_first_row_of_numbers_is_not_taken_for_names(read):
    with pytest.raises(InputError, match=r"dataset\.header=none.* dataset\.header=1"):
        read("0,1\n2,3\n", target=1)
    assert read("0,1\n2,3\n", target="column2", header="none") == [[0, 1], [2, 3]]
    assert read("0,1\n2,3\n", target=1, header=1) == [[2, 3]]


@pytest.mark.parametrize(("last", "cause"), [("Total,9,9", "'Total'"), (",7,15", "the sum")])
def test_a_totals_row_is_refused(read, last, cause):
    content = f"n,a,y\np,1,4\nq,2,5\nr,4,6\n{last}\n"
    with pytest.raises(InputError, match=rf"line 5 is .*{cause}.*skip_lines=\[5\]"):
        read(content, ignore=["n"])
    assert len(read(content, ignore=["n"], check_totals=False)) == 4


def test_an_exact_name_wins_over_a_loose_one(read):
    assert read("Y,y\n1,2\n") == [[1, 2]]


def test_a_stray_quote_within_a_cell_of_a_long_file_is_text(read):
    content = 'a,n,y\n1,pipe "2,3\n' + f"4,{'x' * 1000},5\n" * 200
    assert read(content, ignore=["n"]) == [[1, 3]] + [[4, 5]] * 200


@pytest.mark.parametrize(("separator", "mark"), [(",", "."), (";", ",")])
def test_floats_round_trip_exactly(read, separator, mark):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(500, 2)) * 10.0 ** rng.integers(-300, 300, (500, 2))
    content = pd.DataFrame(values, columns=["a", "y"]).to_csv(
        index=False, sep=separator, decimal=mark
    )
    assert read(content) == values.tolist()


@pytest.mark.parametrize(
    "frame", [FRAME, FRAME.set_index("a"), FRAME.set_axis([7, 3]), FRAME.astype(str)]
)
def test_parquet(tmp_path, frame):
    frame.to_parquet(tmp_path / "data.PARQUET")
    assert rows_of(tmp_path / "data.PARQUET") == ROWS


@pytest.mark.parametrize(
    ("column", "cause"),
    [
        (pd.array([1, None], dtype="Int64"), "row 2, column 'a': the cell is empty"),
        ([1, np.inf], "row 2, column 'a': 'inf'"),
        (pd.Categorical(["p", None]), "row 2, column 'a': the cell is empty"),
        (pd.to_datetime(["2024-01-02", None]), "row 2, column 'a': the cell is empty"),
    ],
)
def test_unusable_parquet_cells_are_named(tmp_path, column, cause):
    FRAME.assign(a=column).to_parquet(tmp_path / "data.parquet")
    with pytest.raises(InputError, match=cause):
        rows_of(tmp_path / "data.parquet", missing="refuse")
    assert rows_of(tmp_path / "data.parquet", ignore=["a"]) == [row[1:] for row in ROWS]


def test_npz(tmp_path):
    path, array = tmp_path / "data.npz", np.array(ROWS)
    np.savez(path, X=array[:, :2].astype(">f4"), y=array[:, 2:])
    assert rows_of(path) == rows_of(path, features=["X1", "X2"]) == ROWS
    assert rows_of(path, skip_lines=[1]) == ROWS[1:]
    np.savez(path, table=FRAME.to_records(index=False))
    assert rows_of(path) == ROWS
    np.savez(path, X=array, y=np.zeros(5))
    with pytest.raises(InputError, match=r"X \(2, 3\), y \(5,\)"):
        rows_of(path)
    np.savez(path, X=array.astype(object))
    with pytest.raises(InputError, match="Object arrays"):
        rows_of(path)


@pytest.mark.parametrize("name", ["data.parquet", "data.npz", "data.xlsx"])
def test_a_file_of_another_format_is_refused(tmp_path, name):
    (tmp_path / name).write_text(CLEAN)
    with pytest.raises(InputError, match="cannot be read"):
        rows_of(tmp_path / name)


def test_a_wrong_path_is_refused(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        rows_of(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="is not a file"):
        rows_of(tmp_path)


def test_files_past_the_limits_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "MOST_TEXT_BYTES", 5)
    monkeypatch.setattr(formats, "MOST_CELLS", 5)
    FRAME.to_csv(tmp_path / "data.csv")
    FRAME.to_parquet(tmp_path / "data.parquet")
    np.savez(tmp_path / "data.npz", X=ROWS)
    for name in ("data.csv", "data.parquet", "data.npz"):
        with pytest.raises(InputError, match="the limit is"):
            rows_of(tmp_path / name)


@pytest.mark.parametrize("content", ["a,y\n1,5,2\n3,5,4\n", "a y\n1.5 5 2\n3.5 5 4\n"])
def test_a_header_shorter_than_every_row_is_not_blamed_on_one_row(read, content):
    with pytest.raises(InputError, match="2 rows differ from it"):
        read(content)


def test_options_that_cannot_apply_are_not_passed_over(read, tmp_path):
    with pytest.raises(InputError, match="ends at 3"):
        read(CLEAN, skip_lines=[4])
    with pytest.raises(InputError, match="without the columns of"):
        read(CLEAN, latlon=["a", "b c"], ignore=["A"])
    FRAME.to_parquet(path := tmp_path / "data.parquet")
    with pytest.raises(InputError, match="ends at 2"):
        rows_of(path, skip_lines=[3])
    with pytest.warns(SpikeWarning, match="header has no effect"):
        assert rows_of(path, header=2) == ROWS


@pytest.mark.parametrize(("first", "last"), [("", "Total,{a},{y}\n"), ("no.,kg,m2\n", "")])
def test_rows_around_the_data_do_not_hide_an_identifier(read, first, last):
    rows = [[row**2 % 7, row**3 % 11] for row in range(12)]
    a, y = np.sum(rows, axis=0)
    lines = "".join(f"{101 + row},{cells[0]},{cells[1]}\n" for row, cells in enumerate(rows))
    assert read(f"case,a,y\n{first}{lines}{last.format(a=a, y=y)}") == rows
