import pytest


@pytest.fixture
def file(tmp_path):
    """Write text or bytes to a file, and give its path."""

    def write(content, name="mine.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def own_folder(tmp_path, monkeypatch):
    """An empty RECUTILS_DATA beside an empty cache, with downloads off."""
    folder = tmp_path / "own"
    folder.mkdir()
    monkeypatch.setenv("RECUTILS_DATA", str(folder))
    monkeypatch.setenv("RECUTILS_OFFLINE", "1")
    monkeypatch.setattr("pooch.os_cache", lambda _: tmp_path / "cache")
    return folder


@pytest.fixture
def samples(data_folder):
    folder = data_folder.parent / "samples"
    if not folder.is_dir():
        pytest.skip("needs the sample files beside RECUTILS_DATA")
    return folder
