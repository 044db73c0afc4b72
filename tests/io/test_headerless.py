import pytest
import xlsxwriter

import reticent as dp
from reticent.core.errors import DataError, InvalidInputError
from reticent.io.frames import public_frame
from reticent.io.reading import read_file

STAYS = "Zelda,gout,35\nAnn,flu,41\nBo,flu,28\n"
HEADERLESS = {
    "a number": STAYS,
    "recurring text": "Zelda,gout\nAnn,flu\nBo,gout\n",
    "recurring far below": "Zelda,gout\n" + "Ann,flu\n" * 150 + "Bo,gout\n",
    "one column": "gout\nflu\ngout\n",
    "dates": "Zelda,gout,1984-02-29\nAnn,flu,1990-01-13\nBo,flu,1971-12-30\n",
    "written dates": "Zelda,gout,29 Feb 1984\nAnn,flu,13 Jan 1990\nBo,flu,30 Dec 1971\n",
    "booleans": "Zelda,gout,true\nAnn,flu,false\nBo,flu,false\n",
    "amounts": "Zelda,gout,$35\nAnn,flu,$41\nBo,flu,$28\n",
    "codes": "P735,gout\nP1,flu\nP20,flu\n",
    "emails": "zelda@example.org,gout\nann@example.org,flu\nbo@example.org,flu\n",
    "a missing cell": "Zelda,NA,35\nAnn,1,41\nBo,2,28\n",
    "an empty cell": "Zelda,,35\nAnn,flu,41\nBo,flu,28\n",
    "a repeated cell": "Zelda,35,35\nAnn,1,41\nBo,2,28\n",
    "an odd cell below": STAYS + "Cy,flu,old\n",
    "unclear dates below": "Zelda,gout,01/02/1984\nAnn,flu,01/03/1990\nBo,flu,04/05/1971\n",
    "one row": "Zelda,gout,35\n",
    "a title": "Stays\n" + STAYS,
    "a title set apart": "Stays\n\n" + STAYS,
    "a title over text": "Stays\nZelda,gout\nAnn,flu\nBo,gout\n",
}


@pytest.fixture(params=["csv", "xlsx"])
def write(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(text):
        name = f"data.{request.param}"
        if request.param == "csv":
            (tmp_path / name).write_text(text)
            return name
        with xlsxwriter.Workbook(name, {"strings_to_numbers": True}) as book:
            sheet = book.add_worksheet()
            for line, row in enumerate(text.splitlines()):
                sheet.write_row(line, 0, row.split(","))
        return name

    return write


def table(source):
    return public_frame(source)[0]


def declare(folder, source, columns, read="header_row = 0", top=""):
    path = folder / "stays.toml"
    path.write_text(
        f'name = "stays"\nsource = "{source}"\nledger = "stays.db"\n{top}\n[unit]\n'
        f"contributions = 1\n[budget]\nepsilon = 1e9\n[read]\n{read}\n[columns]\n"
        + "".join(f'{name} = {{ type = "{kind}" }}\n' for name, kind in columns.items())
    )
    return path


@pytest.mark.parametrize("kind", HEADERLESS)
def test_a_row_of_data_is_doubted_and_never_quoted(write, tmp_path, kind):
    path = write(HEADERLESS[kind])
    # Warnings are errors here, so this is the first thing that the user is told.
    with pytest.raises((UserWarning, DataError), match="header_row=0") as doubted:
        dp.scan(path)
    with pytest.raises(DataError, match="header_row=0") as refused:
        read_file(path, sure_of_header=True)
    with pytest.raises(DataError, match="header_row=0") as unmatched:
        dp.scan(path, schema={"age": int})
    said = f"{doubted.value} {refused.value} {unmatched.value}".replace(str(tmp_path), "").lower()
    assert not any(cell in said for cell in ("zelda", "gout", "35", "1984"))


def test_the_doubt_is_the_only_warning(write):
    with pytest.warns(UserWarning, match="header_row=0") as caught:
        dp.scan(write(HEADERLESS["an odd cell below"]))
    assert len(caught) == 1


@pytest.mark.parametrize(
    "text",
    [
        "name,illness\nAnn,flu\nBo,flu\n",
        "q1,q2,icd10\n1,2,E11\n3,4,J10\n",
        "id,age,2020,town\n1,30,5,Rome\n2,40,6,Oslo\n",
        "age,weight,other\n30,60,other\n40,70,none\n",
        "1. How old,2. How tall\n30,160\n40,170\n",
    ],
)
def test_ordinary_headers_are_not_doubted(write, text):
    assert list(dp.scan(write(text)).schema) == text.partition("\n")[0].split(",")


def test_a_header_of_years_is_vouched_for(write):
    path = write("2019,2020\n1,2\n3,4\n")
    with pytest.warns(UserWarning, match="header_row=1"):
        doubted = table(dp.scan(path))
    assert doubted.to_dict(as_series=False) == {"2019": [1, 3], "2020": [2, 4]}
    assert table(dp.scan(path, header_row=1)).equals(doubted)
    assert table(dp.scan(path, schema={"2019": int})).equals(doubted)


@pytest.mark.parametrize(
    ("schema", "names"),
    [
        (None, ["column_1", "column_2", "column_3"]),
        ({"who": str, "what": str, "age": int}, ["who", "what", "age"]),
        ({"who": str}, ["who", "column_2", "column_3"]),
        ({"column_2": str, "age": int}, ["column_1", "column_2", "age"]),
    ],
)
def test_with_no_header_every_line_is_a_row(write, schema, names):
    found = table(dp.scan(write(STAYS), header_row=0, schema=schema))
    assert found.columns == names
    assert found.rows() == [("Zelda", "gout", 35), ("Ann", "flu", 41), ("Bo", "flu", 28)]


def test_a_short_first_row_loses_no_column(write):
    assert table(dp.scan(write("a,1\nb,2,x\n"), header_row=0)).rows()[1] == ("b", 2, "x")


def test_a_title_is_pointed_out(write):
    with pytest.warns(UserWarning, match="Line 1 .* title, delete it"):
        dp.scan(write("Stays\n" + STAYS), header_row=0)


@pytest.mark.parametrize(("hint", "line"), [("", 2), ("sep=,\n", 3)])
def test_lines_keep_their_numbers(tmp_path, hint, line):
    (tmp_path / "a.csv").write_text(f'{hint}"a",1\nb,x\nc,3\n')
    with pytest.warns(UserWarning, match=f'"x" on line {line} '):
        assert table(dp.scan(tmp_path / "a.csv", header_row=0)).height == 3


@pytest.mark.parametrize(
    ("names", "message"),
    [("a b c d", '"d" would be column 4'), ("a b column_1", '"a" falls on the same column')],
)
def test_names_that_do_not_fit(write, names, message):
    with pytest.raises(dp.ReticentError, match=message):
        dp.scan(write(STAYS), header_row=0, schema=dict.fromkeys(names.split(), str))


@pytest.mark.parametrize(
    "columns",
    [{"who": "string", "what": "string", "age": "int"}, {"column_2": "string", "age": "int"}],
)
def test_a_declaration_names_the_columns_in_order(write, tmp_path, columns):
    context = dp.Context.from_file(declare(tmp_path, write(STAYS), columns))
    query = context.sql("SELECT COUNT(*) FROM stays WHERE age > 30", epsilon=1e6)
    assert query.release().collect().item() == 2


@pytest.mark.parametrize("read", ["", "header_row = 1"])
def test_a_declaration_that_expects_a_header_quotes_no_row(write, tmp_path, read):
    path = declare(tmp_path, write("Zelda,gout\nAnn,flu\n"), {"who": "string"}, read)
    with pytest.raises(InvalidInputError, match="header_row=0") as refused:
        dp.Context.from_file(path)
    assert "Zelda" not in str(refused.value)


def test_reordered_names_are_another_snapshot_under_a_label(write, tmp_path):
    source, top = write(STAYS), 'label = "May"'
    dp.Context.from_file(declare(tmp_path, source, {"a": "string", "b": "string"}, top=top))
    with pytest.raises(dp.LedgerError, match="not the snapshot"):
        dp.Context.from_file(declare(tmp_path, source, {"b": "string", "a": "string"}, top=top))


@pytest.mark.parametrize(
    ("text", "total"),
    [("1,2,x;y\n" + "7,8\n" * 50, 402), ("1,5;2,5\n" * 50, 125)],
    ids=["one odd row", "decimal commas"],
)
def test_the_first_row_does_not_choose_the_separator_for_the_rest(tmp_path, text, total):
    (tmp_path / "rows.csv").write_text(text)
    source = dp.scan(tmp_path / "rows.csv", header_row=0, schema={"a": float, "b": float})
    assert source.frame({"b": "b"}).collect()["b"].sum() == total
