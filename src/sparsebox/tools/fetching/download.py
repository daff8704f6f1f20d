"""Downloading into a cache and unpacking. A file has its final name only once it is known to be whole."""

import hashlib
import os
import shutil
import tarfile
import time
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO

import requests
from rich.progress import Progress

from sparsebox.errors import InputError

ATTEMPTS = 4
PAUSE_SECONDS = 1.0
_MEGABYTE = 1 << 20


def cache_folder() -> Path:
    """Return where downloads are kept."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "sparsebox")
    return Path(os.environ.get("SPARSEBOX_CACHE") or usual).resolve()


def download(url: str, path: Path, session: requests.Session, md5: str = "", bar: Progress | None = None) -> Path:
    """Fetch `url` to `path` unless it is there. An interrupted transfer continues where it stopped."""
    if path.exists():
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    part = path.with_name(f".{path.name}.part")
    for attempt in range(1, ATTEMPTS + 1):
        try:
            _transfer(url, part, session, bool(md5), bar)
            break
        except requests.RequestException as error:
            refused = isinstance(error, ValueError) or (error.response is not None and error.response.status_code < 500)
            if refused or attempt == ATTEMPTS:
                remedy = "Run the command again to continue, or name another server with --mirror."
                raise InputError(f"{url} could not be downloaded ({error}). {remedy}") from None
            time.sleep(PAUSE_SECONDS * attempt)
    if md5:
        with part.open("rb") as file:
            found = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
        if found != md5:
            part.unlink()
            raise InputError(f"{url} has the MD5 sum {found}, not {md5}, and was discarded. Run the command again.")
    return part.replace(path)


def _transfer(url: str, part: Path, session: requests.Session, checksummed: bool, bar: Progress | None) -> None:
    have = part.stat().st_size if part.exists() else 0
    # Lengths and ranges count the bytes on the wire, so those must be the file's own.
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={have}-"} if have else {})
    with session.get(url, headers=headers, stream=True, timeout=60) as response:
        if have and response.status_code == requests.codes.range_not_satisfiable:
            part.unlink()
            return _transfer(url, part, session, checksummed, bar)
        response.raise_for_status()
        start = have if response.status_code == requests.codes.partial_content else 0
        length = response.headers.get("Content-Length", "")
        total = start + int(length) if length.isdecimal() else None
        if total is None and not checksummed and response.headers.get("Transfer-Encoding") != "chunked":
            raise InputError(f"The server gives no length for {url}, so a cut file would look whole. Use another.")
        if bar:
            task = bar.add_task(f"{PurePosixPath(url).name}, MB", total=total and total // _MEGABYTE)
        with part.open("ab" if start else "wb") as file:
            for chunk in response.iter_content(1 << 16):
                file.write(chunk)
                if bar:
                    bar.update(task, completed=file.tell() // _MEGABYTE)
    if total not in (None, part.stat().st_size):
        part.unlink()
        raise requests.ConnectionError(f"it is not the {total:,} bytes that the server announced")
    return None


def unpack(archive: Path, folder: Path, wanted: tuple[str, ...], strip: int = 0) -> None:
    """Write an archive's ordinary files below `folder`. Links are left out, and a path that leads out is refused.

    Args:
        wanted: How the paths to keep begin, once stripped.
        strip: How many leading folders to take off each path.
    """
    try:
        for name, stream in _members(archive):
            parts = PurePosixPath(name).parts
            if name.startswith("/") or ".." in parts or "\\" in name or ":" in name:
                raise InputError(f"{archive} holds {name!r}, which leads out of its folder. Delete the archive.")
            if (relative := "/".join(parts[strip:])).startswith(wanted):
                (folder / relative).parent.mkdir(parents=True, exist_ok=True)
                with (folder / relative).open("wb") as file:
                    shutil.copyfileobj(stream, file)
    except (tarfile.TarError, zipfile.BadZipFile) as error:
        raise InputError(f"{archive} is damaged ({error}). Delete it and run the command again.") from None


def _members(archive: Path) -> Iterator[tuple[str, IO[bytes]]]:
    if archive.suffix == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            for entry in zipped.infolist():
                if not entry.is_dir():
                    with zipped.open(entry) as stream:
                        yield entry.filename, stream
    else:
        with tarfile.open(archive) as tar:
            for member in tar:
                if member.isfile() and (content := tar.extractfile(member)):
                    yield member.name, content
