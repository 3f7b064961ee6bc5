"""Edge lists whose comments, headers or number formats could change the graph."""

import pytest

import shardmill as sm

MATRIX_MARKET = "%%MatrixMarket matrix coordinate {} general\n3 3 2\n"


@pytest.fixture
def convert(run_command, tmp_path):
    """Converts files of one relation to a graph, and returns its edges as CSV lines."""

    def convert_files(texts, *flags, suffix="txt", status=0):
        (tmp_path / "lists").mkdir(exist_ok=True)
        for index, text in enumerate(texts):
            (tmp_path / f"lists/{index}.{suffix}").write_text(text)
        arguments = [tmp_path / "lists", tmp_path / "g.dgl", "--relation", "n:e:n", *flags]
        process = run_command("convert", *arguments, status=status)
        if status:
            return process.stderr
        return run_command("convert", tmp_path / "g.dgl", "-").stdout.splitlines()[1:]

    return convert_files


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (MATRIX_MARKET.format("real") + "2 1 0.5\n3 2 0.25\n", ["1,0,0.5", "2,1,0.25"]),
        (MATRIX_MARKET.format("pattern") + "2 1\n3 2\n", ["1,0,1", "2,1,1"]),
    ],
)
def test_convert_matrix_market_source_reads_adjacency_matrix(convert, tmp_path, text, expected):
    assert convert([text], suffix="mtx") == expected
    assert sm.open_graphs(tmp_path / "g.dgl")[0].num_nodes() == 3
    assert "Matrix Market" in convert([text, text], suffix="mtx", status=1)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ash birch\n#birch cedar\nbirch ash\n# later\n", ["ash,birch", "birch,ash"]),
        ("1 2\n# second batch\n2 3\n", ["1,2", "2,3"]),
        ("from,to\nash,birch\n# cedar,ash\n", ["ash,birch"]),
        ("from to\nann #rust\n#rust #go\n", ['ann,"#rust"', '"#rust","#go"']),
        ('"from","to"\n5,3\n3,100000\n1e+05,0\n', ["5,3", "3,100000", "100000,0"]),
    ],
)
def test_edge_list_with_comments_keeps_only_edges(convert, text, expected):
    assert convert([text]) == expected


def test_csv_id_with_hash_prefix_requires_renumber(convert):
    text = "from,to\nash,birch\n#birch,cedar\n"
    assert "--renumber" in convert([text], status=1)
    assert convert([text], "--renumber") == ["ash,birch", '"#birch",cedar']


def test_first_line_of_alphanumeric_ids_requires_header_flag(convert):
    text = "A1,000000001X\nA2,0000000028\nA3,0000000036\nA4,0000000044\n"
    assert "--no-header" in convert([text], status=1)
    assert convert([text], "--no-header") == text.splitlines()


def test_later_file_with_reordered_columns_is_matched_by_name(convert):
    assert convert(["user,item,w\n0,5,1\n", "w,item,user\n3,7,2\n"]) == ["0,5,1", "2,7,3"]
    assert "swaps" in convert(["user,item\n0,5\n", "item,buyer\n7,2\n"], status=1)


def test_header_only_in_first_file_is_accepted_with_header_flag(convert):
    texts = ["user,item\nann,tea\n", "cy,egg\ndi,ham\n", "user,item\neve,jam\n"]
    assert convert(texts, "--header") == ["ann,tea", "cy,egg", "di,ham", "eve,jam"]


def test_later_file_with_ambiguous_first_line_requires_header_flag(convert):
    assert "--header" in convert(["from,to\na,b\n", "follower,followee\nc,d\n"], status=1)


def test_later_file_without_header_uses_column_order_of_first_file(convert):
    assert convert(["target,source\n1,0\n", "3,2\n"]) == ["0,1", "2,3"]
