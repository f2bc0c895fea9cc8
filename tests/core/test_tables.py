import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from barelens.core import tables
from barelens.core.errors import InputError
from barelens.core.tables import read_array, read_matrix, read_table

ROLES = {"z": "z", "theta": "theta"}
VALUES = [[1, -2.5, 3e-6], [4, 0.5, 600]]


def saved(folder, text):
    path = folder / "table.txt"
    path.write_bytes(text.encode())
    return path


def test_names_in_brackets_may_hold_spaces(tmp_path):
    table = read_table(saved(tmp_path, "# [z] [value at z]\n0.1 2.5\n0.2 3.5"), ROLES)
    assert table.names == ["[z]", "[value at z]"]


def test_only_the_spare_name_may_lack_a_column(tmp_path):
    path = saved(tmp_path, "# z theta more\n0.1 2.5\n0.2 3.5")
    assert read_table(path, ROLES, spare="more").names == ["z", "theta"]
    with pytest.raises(InputError, match="has 2 columns, but line 1 names"):
        read_table(path, ROLES, spare="other")


@pytest.mark.parametrize(
    "text",
    [
        "1 -2.5 3e-6\n4 0.5 600",
        "  1   -2.5\t3E-06  \n\n\n 4 .5 +600.\n\n",
        "1,-2.5,3e-6\r\n4,0.5,600\r\n",
        "1, -2.5, 3e-6\r4, 0.5, 600\r",
        "1;-2.5;3e-6\n;;\n4;0.5;600;\n",
        "1;-2,5;3,0e-6\n4;0,5;600\n",
        "1\t-2,5\t3e-6\n4\t0,5\t600\n",
        '"1","-2,5","3e-6"\n"4","0,5","600"\n',
        '"1","-2.5","3e-6",""\n"","",""\n"4","0.5","600",""\n',
        "| 1 | -2.5 | 3e-6 |\n| 4 | 0.5 | 600 |\n",
        "\ufeff1 −2.5 3.0D-06\n4 0.5 6d2\n",
        "Survey of 2024\n\n# made by hand\n1 -2.5 3e-6 # first\n# between\n4 0.5 600\n",
        "1\t\t-2.5\t3e-6\n4\t0.5\t600\n",
        "```\n1\xa0-2.5\xa03e-6\n4 0.5 600\n```\n",
        "| a | b | c |\n|---|--:|---|\n| 1 | -2.5 | 3e-6 |\n| 4 | 0.5 | 600 |\n",
        "1 -2.5 3e-6 looks very odd indeed\n4 0.5 600\n",
        "0,1,2\n1.0,-2.5,3e-06\n4.0,0.5,600.0\n",
        ",0,1,2\n0,1.0,-2.5,3e-06\n1,4.0,0.5,600.0\n",
        "\t0\t1\t2\n0\t1.0\t-2.5\t3e-06\n1\t4.0\t0.5\t600.0\n",
        '"","V1","V2","V3"\n"1",1,-2.5,3e-06\n"2",4,0.5,600\n',
        "   a b c\n0 1 -2.5 3e-6\n1 4 0.5 600\n",
        ",Unnamed: 0,0,1,2\n0,0,1.0,-2.5,3e-06\n1,1,4.0,0.5,600.0\n",
        "| 0 | 1 | 2 |\n| 1 | -2.5 | 3e-6 |\n| 4 | 0.5 | 600 |\n",
        ",a,b,c\na,1,-2.5,3e-6\nb,4,0.5,600\n",
        "A title, with a comma,,,\n,,,\n1,-2.5,3e-6,\n4,0.5,600,\n",
    ],
)
def test_forms_of_one_table(tmp_path, text):
    np.testing.assert_array_equal(read_array(saved(tmp_path, text)), VALUES)


@pytest.mark.parametrize(
    ("header", "separator", "names"),
    [
        ("Z Bin1 BIN2", " ", ["Z", "Bin1", "BIN2"]),
        ("# z bin1 bin2", ",", ["z", "bin1", "bin2"]),
        ("# Columns: z bin1 bin2", " ", ["z", "bin1", "bin2"]),
        ("# z bin1 bin2\n# ------", " ", ["z", "bin1", "bin2"]),
        ("z bin1 bin2\n# written last week", " ", ["z", "bin1", "bin2"]),
        ('Title\n"z"; Bin 1 ;Bin 2', ";", ["z", "Bin 1", "Bin 2"]),
        ("z\tBin 1\tBin 2", "\t", ["z", "Bin 1", "Bin 2"]),
        ("theta [deg] xip xim", " ", ["theta [deg]", "xip", "xim"]),
        ("theta,xip,xim\ndeg,-,-", ",", ["theta [deg]", "xip", "xim"]),
        ("z bin 1 bin 2", " ", ["z", "bin 1", "bin 2"]),
        ("z 1 2", " ", ["z", "1", "2"]),
        ("z 0.3 0.7", " ", ["z", "0.3", "0.7"]),
        ("# only two", " ", []),
        ("# made by hand", " ", []),
    ],
)
def test_headers(tmp_path, header, separator, names):
    body = "\n".join(separator.join(map(str, row)) for row in VALUES)
    table = read_table(saved(tmp_path, f"{header}\n{body}"), ROLES)
    assert table.names == names
    np.testing.assert_array_equal(np.transpose(table.columns), VALUES)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("a b\n# 1 2\n", "no rows of numbers"),
        ("1 2\n\n3\n", "line 3: '3' has 1 values, but another row has 2"),
        ("1,2.5,3\n4,,6\n", "column 2, row 2: the cell is empty"),
        ("1\t2.5\t3\n4\t\t6\n", "column 2, row 2: the cell is empty"),
        ("1 2\n3 x\n", "column 2, row 2: 'x' is not a number"),
        ("1.O 2.0\n3.0 4.0\n", "'1.O' is not a number"),
        ("x1.0 2.0 3.0\n3.0 4.0 5.0\n", "'x1.0' is not a number"),
        ("z,n\n#DIV/0!,1\n2.0,3\n", "column z, row 1: '#DIV/0!' is not a number"),
        ("1.0\n#N/A\n3.0\n", "'#N/A' is not a number"),
        ("N/A\n3.0\n", "'N/A' is not a number"),
        ("a,b,c\n,,1\n2,3,4\n", "column a, row 1: the cell is empty"),
        ("near 1 2\nfar 3 4\n", "'near' is not a number"),
        ("1,5\n2,25\n", "line 1: '1,5' may be one number or two"),
        ("0\n1.5\n2.5\n", "line 1: '0' may be pandas' header or a row"),
        ('a,b\n950,"1,900"\n800,"1,650"\n', "line 2: .* 1,900: thousands, or decimals"),
        ("a\tb\n950\t1,900\n", "1,900: thousands, or decimals"),
        ("a;b\n950;1.900\n", "1.900: thousands, or decimals"),
        ("n,a,b\nx,1,2\ny,3,4\nMean,2,3\n", "line 4: 'Mean,2,3' looks like a summary"),
        ("n,a,b\nx,1,2\n#2,3,4\ny,5,6\n", "line 3: '#2,3,4' may be a row or a comment"),
        ('a,b\n1,2,"odd\n3,4\n5,6\n', "quotation mark"),
        ("0.5;1,234\n", "line 1: .* has 1,234 among decimal points"),
        ("1\0 \0002\0", "not UTF-8"),
    ],
)
def test_doubtful_input_names_its_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=f"table.txt.*{message}"):
        read_array(saved(tmp_path, text))


def test_a_damaged_first_row_is_not_a_title(tmp_path):
    with pytest.raises(InputError, match="line 2 is neither a whole row nor a header"):
        read_table(saved(tmp_path, "z a b\nlost lost 1\n1 2 3"), ROLES)


def test_a_header_settles_a_single_comma(tmp_path):
    assert read_array(saved(tmp_path, "i,j\n1,5\n")).tolist() == [[1, 5]]
    assert read_array(saved(tmp_path, "value\n1,5\n2,25\n")).tolist() == [[1.5], [2.25]]


def test_other_numbers_settle_a_comma_before_three_digits(tmp_path):
    assert read_array(saved(tmp_path, "1,900;0,5\n")).tolist() == [[1.9, 0.5]]


@given(arrays(float, st.tuples(st.integers(1, 4), st.integers(1, 4))), st.sampled_from(" ,;\t"))
def test_what_numpy_saves_reads_back_exactly(tmp_path_factory, values, separator):
    path = tmp_path_factory.mktemp("table") / "table.txt"
    np.savetxt(path, values, delimiter=separator)
    np.testing.assert_array_equal(read_array(path), values)


def test_matrices_are_square_and_paths_may_be_strings(tmp_path):
    assert read_matrix(str(saved(tmp_path, "1 2\n3 4"))).tolist() == [[1, 2], [3, 4]]
    with pytest.raises(InputError, match="square"):
        read_matrix(saved(tmp_path, "1 2 3"))


@pytest.mark.parametrize("separator", " ,\t")
def test_a_large_matrix_with_pandas_index_or_a_damaged_cell(tmp_path, separator):
    matrix = np.random.default_rng(0).normal(size=(150, 150))
    header = separator.join(['""', *map(str, range(150))])
    rows = [separator.join(map(str, [i, *row])) for i, row in enumerate(matrix)]
    np.testing.assert_array_equal(read_matrix(saved(tmp_path, "\n".join([header, *rows]))), matrix)
    rows[9] = rows[9].replace(str(matrix[9, 4]), "#REF!")
    with pytest.raises(InputError, match="row 10"):
        read_matrix(saved(tmp_path, "\n".join([header, *rows])))


def test_astropy_is_not_imported_until_a_table_is_read():
    script = (
        "import sys, barelens.survey.load, barelens.cli.ratio; assert 'astropy' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_npy_files_hold_only_real_numbers(tmp_path):
    path = tmp_path / "matrix.npy"
    np.save(path, np.eye(2, dtype=int))
    np.testing.assert_array_equal(read_matrix(path), np.eye(2))
    for bad in (np.array([{}]), np.eye(2) * 1j):
        np.save(path, bad)
        with pytest.raises(InputError, match="real numbers"):
            read_matrix(path)


def test_missing_and_oversized_files(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="does not exist"):
        read_table(tmp_path / "absent")
    monkeypatch.setattr(tables, "MAX_BYTES", 4)
    with pytest.raises(InputError, match="the limit is"):
        read_table(saved(tmp_path, "1 2 3 4"))


@pytest.mark.parametrize(
    "text",
    [
        'A title\nname,x,y,remark\nnear,1,2,"fine, checked"\n# old,9,9,bad\nfar,3,4,looks odd\n',
        "name,x,y\nrun #1,1,2\nrun #2,3,4\n",
        "x,y,remark\n1,2\n3,4,noisy\n",
        "x\tremark\ty\n1\t\t2\n3\tsee run 7\t4\n",
        "name x y\nnear 1 2\nfar 3 4\n",
        "x;remark;y\n1,0;checked twice;2\n3,0;ok;4\n",
    ],
)
def test_labels_and_remarks_drop_no_row(tmp_path, text):
    table = read_table(saved(tmp_path, text))
    found = table.find({"x": "x", "y": "y"})
    assert [table.numbers(found[name]).tolist() for name in "xy"] == [[1, 3], [2, 4]]
