import pytest

from feltalgo.tables import ReadOptions, open_table

COLOURS = "red,small\nblue,large\n" * 6


@pytest.mark.parametrize(
    "content",
    [
        "5.1,3.5,1.4\n4.9,3.0,1.4\n",
        "5.1,3.5,setosa\n4.9,3.0,setosa\n",
        "5.1,3.5,SECRET\n4.9,3.0,setosa\n",
        "SECRET,30,2020-01-13\nBob,41,2020-01-14\n",
        "?,3.5,NA\n4.9,3.0,1\n",
        "5,,\n4,3,1\n4,3,2\n",
        "1,5;2,5;7\n3,5;4,5;8\n",
        "true,a|b,4\nfalse,c|d,5\n",
        "1,3,5\n2,4,6\n",
        "1,3,5,\n2,4,6,\n",
        "1,3,NA\n2,4,NA\n",
        "red,small,new\nred,large,old\nblue,small,old\n",
    ],
)
def test_a_first_row_of_data_stays_data(saved, content):
    table = open_table(saved(content))
    assert (table.names, table.has_header) == (("x0", "x1", "x2"), False)
    assert sum(frame.height for frame in table.frames(table.names)) == content.count("\n")


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ("colour,size\n" + COLOURS, ("colour", "size")),
        ("0,1,2,target\n.5,.1,.2,1\n.6,.1,.2,0\n", ("0", "1", "2", "target")),
        ("id,1990,2000\n1,.5,.6\n2,.7,.8\n", ("id", "1990", "2000")),
        ("place,2020-01-01\nx,1\ny,2\n", ("place", "2020-01-01")),
        (",a\n0,1\n1,5\n", ("a",)),
        ("inf,NA,May\n1,2,3\n", ("inf", "NA", "May")),
        ("rownames, Big  Name \n1,2\n", ("rownames", "Big  Name")),
        ('"a\nb","c,d"\n1,2\n', ("a\nb", "c,d")),
        ("name,tags,n\nx,a|b,1\ny,c|d,2\n", ("name", "tags", "n")),
        ("Report\nDate:,2020-01-01\n# by us\na,b,c,d\n1,2,3,4\n5,6,7,8\n", ("a", "b", "c", "d")),
        ("One\nTwo\nThree\na;b\n1;2\n3;4\n", ("a", "b")),
    ],
)
def test_names(saved, content, names):
    table = open_table(saved(content))
    assert (table.names, table.has_header) == (names, True)


@pytest.mark.parametrize(
    "content",
    [
        "2019,2020,2021\n1.5,2.5,3.5\n",
        "SECRET,1990,2000\nFrance,1.5,2.5\n",
        "1970,1971,1973,1974,1980\n1,2,3,4,5\n",
        "SECRET,3.5,1.4\n4.9,3.0,1.4\n",
        "SECRET,Paris\nBob,Rome\nEve,Oslo\n",
        "5.1 3.5 SECRET\n4.9 3.0 setosa\n",
    ],
)
def test_the_owner_settles_a_doubtful_first_row(saved, refusal, content):
    assert "--header or --no-header" in refusal(content)
    assert open_table(saved(content), ReadOptions(header=True)).has_header
    assert open_table(saved(content), ReadOptions(header=False)).names[0] == "x0"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a,,c\n1,2,3\n", "Column 2 has no name"),
        ("a,\n1,SECRET\n2,x\n", "Column 2 has no name"),
        (",b,c\n1.5,2,3\n", "Column 1 has no name"),
        ("a,b,\n" + "1,2,\n" * 3000 + "1,2,SECRET\n", "Column 3 has no name"),
        ("Age,b, age\n1,2,3\n", "Columns 1 and 3 are both named 'Age'"),
        ("a,b\n30,1,2\n20,1,2\n", "line 2 has 3 cells"),
        ('a,"b\n1,SECRET\n2,x\n', "quote that opens on line 1"),
        ("Title\n1,3,SECRET\n4,6,x\n7,9,x\n", "--skip-lines"),
    ],
)
def test_bad_headers(refusal, small_blocks, content, cause):
    assert cause in refusal(content)


def test_a_sparse_row_of_data_above_a_dirty_one_is_no_title(refusal):
    refusal("5,,\nSECRET,3,1\n4,3,2\n1,2,3\n")
