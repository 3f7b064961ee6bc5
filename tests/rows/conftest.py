import pytest


@pytest.fixture
def write_file(tmp_path):
    """Returns a function that writes a file under `tmp_path`. In a `str`, | is a newline."""

    def write(content, name="data.txt"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(
            content if isinstance(content, bytes) else content.replace("|", "\n").encode()
        )
        return path

    return write
