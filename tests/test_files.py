import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from scmingle._io.writing import make_safe_file_names, write_atomically


@given(st.lists(st.text(), max_size=6))
@example(["a", "A", "a_2", "a/", "..", "", "-rf", "NUL", "nul.txt", "é", "e\u0301", "細胞" * 200, "a\0b", "C:\\x"])
def test_arbitrary_labels_map_to_unique_safe_file_names(tmp_path_factory, labels):
    directory = tmp_path_factory.mktemp("labels")
    for name in make_safe_file_names(labels):
        assert name[0] not in ".-"
        assert name.split(".")[0].lower() != "nul"
        assert not set(name) & set('/\\:*?"<>| \n$`')
        (directory / f"{name.lower()}.bed").touch(exist_ok=False)
    assert len(list(directory.iterdir())) == len(labels)


def test_safe_characters_are_preserved():
    assert make_safe_file_names(["CD4+", "CD4-", "β cell", 3]) == ["CD4+", "CD4-", "β_cell", "3"]


def test_interrupted_atomic_write_preserves_existing_file(tmp_path):
    path = tmp_path / "calls.csv"
    with write_atomically(path) as temporary_path:
        temporary_path.write_text("old")
    with pytest.raises(KeyboardInterrupt), write_atomically(path) as temporary_path:
        temporary_path.write_text("incomplete")
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_invalid_path_raises_before_block_is_entered(tmp_path):
    with pytest.raises(FileNotFoundError, match="no directory"), write_atomically(tmp_path / "missing" / "x"):
        pytest.fail("entered")
    with pytest.raises(IsADirectoryError), write_atomically(tmp_path):
        pytest.fail("entered")
