import tempfile

import pytest


@pytest.fixture(autouse=True)
def assert_no_side_effects(tmp_path_factory, monkeypatch, capsys):
    """Fail a test whose API calls print, or leave a file in the working or the temporary directory."""
    directory = tmp_path_factory.mktemp("working")
    monkeypatch.chdir(directory)
    monkeypatch.setattr(tempfile, "tempdir", str(directory))
    yield
    assert tuple(capsys.readouterr()) == ("", "")
    assert not [path for path in directory.iterdir() if not path.name.startswith("torchinductor")]
