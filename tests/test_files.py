import errno
from pathlib import Path

import pytest

from sparsebox import InputError
from sparsebox.files import atomic, new_file, new_folder, read_text, read_yaml
from sparsebox.formats.convert import save
from sparsebox.formats.datasets import writable


def written(tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    return tmp_path / "file"


def test_text_loses_its_bom_and_bad_bytes_are_named(tmp_path):
    assert read_text(written(tmp_path, "\ufeffé\r\n".encode())) == "é\n"
    with pytest.raises(InputError, match="byte 3 is not UTF-8"):
        read_text(written(tmp_path, b"caf\xe9"))
    with pytest.raises(InputError, match="missing: No such file"):
        read_text(tmp_path / "missing")


def test_yaml_scalars_stay_text_and_tags_run_nothing(tmp_path):
    text = f"names: [no, 007, 1.0, null]\nrun: !!python/object/apply:os.mkdir ['{tmp_path}/made']"
    assert read_yaml(written(tmp_path, text.encode()))["names"] == ["no", "007", "1.0", "null"]
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"a: [1", "not valid YAML"), (b"\0", "not valid YAML"), (b"- " * 2000, "nested too deeply")],
)
def test_bad_yaml_is_refused(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_yaml(written(tmp_path, content))


@pytest.mark.parametrize("writer", [atomic, new_file, new_folder])
def test_an_interrupted_write_leaves_nothing(tmp_path, writer):
    with pytest.raises(KeyboardInterrupt), writer(tmp_path / "out") as draft:
        (draft / "part" if draft.is_dir() else draft).write_text("half")
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())


def test_atomic_replaces_only_at_the_end(tmp_path):
    path = written(tmp_path, b"old")
    with atomic(path) as draft:
        draft.write_text("new")
        assert path.read_text() == "old"
    assert (path.read_text(), list(tmp_path.iterdir())) == ("new", [path])


@pytest.mark.parametrize("writer", [new_file, new_folder])
def test_nothing_is_overwritten(tmp_path, writer):
    path = written(tmp_path, b"mine")
    for target in (path, tmp_path):
        with pytest.raises(InputError, match=r"already exists|is a folder"), writer(target):
            pass
    assert path.read_text() == "mine"


def test_a_file_that_appears_meanwhile_is_kept(tmp_path):
    with pytest.raises(InputError, match="already exists"), new_file(tmp_path / "file") as draft:
        draft.write_text("ours")
        written(tmp_path, b"theirs")
    assert (tmp_path / "file").read_text() == "theirs"


@pytest.mark.parametrize("name", ["empty", "link", "new/parents/too"])
def test_a_folder_is_written_where_nothing_is_lost(tmp_path, name):
    (tmp_path / "empty").mkdir()
    (tmp_path / "link").symlink_to("empty")
    with new_folder(tmp_path / name) as draft:
        (draft / "a").write_text("a")
    assert (tmp_path / name / "a").read_text() == "a"


def test_the_working_folder_can_be_the_output(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with new_folder(Path()) as draft:
        (draft / "a").write_text("a")
    assert Path("a").read_text() == "a"


def test_an_empty_folder_is_filled_from_its_own_disk_and_whole_or_not_at_all(tmp_path, monkeypatch):
    def rename(source, target, real=Path.rename):
        if len(list(tmp_path.iterdir())) > 1:
            raise OSError(errno.ENOSPC, "No space left on device", str(source))
        return real(source, target)

    monkeypatch.setattr(Path, "rename", rename)
    with pytest.raises(OSError, match=f"No space left on device, so {tmp_path} was not"), new_folder(tmp_path) as draft:
        assert draft.parent == tmp_path
        for name in "ab":
            (draft / name).write_text(name)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("command", [*(("convert", "--to", name) for name in writable()), ("split",), ("show",)])
def test_a_full_disk_gives_a_short_error_and_leaves_nothing(scenes, tmp_path, cli, command):
    resource = pytest.importorskip("resource")
    save(scenes, tmp_path / "data")
    (out := tmp_path / "out").mkdir()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500, limits[1]))
    try:
        result = cli(*command, tmp_path / "data", "--out", out)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (result.code, list(out.iterdir())) == (2, [])
    assert f"so {out} was not written" in result.err and len(result.err) < 500
