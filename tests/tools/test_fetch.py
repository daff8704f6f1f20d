"""Every test fetches from a server of its own on loopback, through `mirror`."""

import hashlib
import io
import json
import tarfile
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from PIL import Image

from sparsebox import InputError, fetch, load
from sparsebox.tools.fetching import download
from sparsebox.tools.fetching.catalogue import CATALOGUE
from tests.data.dense import ABSENT, COMPLETE, UNKNOWN, dense_states

VOC2012 = "VOCtrainval_11-May-2012.tar"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        name, server = self.path[1:], self.server
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if server.ranges else 0
        server.asked.append((name, start))
        if name not in server.files or start >= len(server.files[name]):
            return self.send_error(416 if start else 404)
        body = server.files[name][start:]
        self.send_response(206 if start else 200)
        if server.lengths:
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        cut, server.cuts = server.cuts > 0, server.cuts - 1
        return self.wfile.write(body[: len(body) // 2] if cut else body)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    server = HTTPServer(("127.0.0.1", 0), Handler)
    url = f"http://127.0.0.1:{server.server_port}"
    vars(server).update(url=url, files={}, asked=[], cuts=0, ranges=True, lengths=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SPARSEBOX_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(download, "PAUSE_SECONDS", 0)

    def serve(name, files):
        """Offer a dataset's files, and make their sums the expected ones."""
        server.files |= files
        sums = {file: hashlib.md5(content).hexdigest() for file, content in files.items()}
        listed = [replace(file, md5=file.md5 and sums.get(file.name, file.md5)) for file in CATALOGUE[name].files]
        monkeypatch.setitem(CATALOGUE, name, replace(CATALOGUE[name], files=tuple(listed)))

    server.serve = serve
    # Even a test that forgot its mirror would come here.
    for name, entry in CATALOGUE.items():
        files = tuple(replace(file, url=f"{url}/official/{file.name}") for file in entry.files)
        monkeypatch.setitem(CATALOGUE, name, replace(entry, files=files, images=entry.images and f"{url}/official"))
    threading.Thread(target=server.serve_forever, args=[0.005], daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def jpeg():
    Image.new("RGB", (40, 30)).save(stream := io.BytesIO(), "JPEG")
    return stream.getvalue()


def tarred(files, links=()):
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode="w") as tar:
        for name, target in links:
            member = tarfile.TarInfo(name)
            member.type, member.linkname = tarfile.SYMTYPE, target
            tar.addfile(member)
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return stream.getvalue()


def zipped(files):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return stream.getvalue()


def voc(year, split):
    box = "<bndbox><xmin>1</xmin><ymin>2</ymin><xmax>20</xmax><ymax>25</ymax></bndbox>"
    size = "<size><width>40</width><height>30</height></size>"
    files = {
        f"Annotations/{split}1.xml": f"<annotation>{size}<object><name>cat</name>{box}</object></annotation>".encode(),
        f"JPEGImages/{split}1.jpg": jpeg(),
        f"ImageSets/Main/{split}.txt": f"{split}1\n".encode(),
        "SegmentationClass/large.png": bytes(range(256)) * 4000,
    }
    return {f"VOCdevkit/VOC{year}/{name}": content for name, content in files.items()}


@pytest.fixture
def archive(server):
    server.serve("voc2012", {VOC2012: tarred(voc(2012, "train"))})
    return server.files[VOC2012]


def test_voc_archives_unpack_into_one_dataset_and_are_cached(cli, server):
    names = {"trainval": "VOCtrainval_06-Nov-2007.tar", "test": "VOCtest_06-Nov-2007.tar"}
    server.serve("voc2007", {name: tarred(voc(2007, split)) for split, name in names.items()})
    for options in ([], [], ["--out", "again"]):
        folder = json.loads(cli("fetch", "VOC-2007", "--mirror", server.url, "--json", *options).out)["path"]
        data = load(folder)
        assert (list(data.splits), len(data.boxes), data.path(1).is_file()) == (["trainval", "test"], 2, True)
    assert len(server.asked) == 2
    assert "already exists" in cli("fetch", "voc2007", "--mirror", server.url, "--split", "test").err


def test_one_coco_split_needs_only_its_own_images(server):
    truth = {
        "images": [{"id": 9, "file_name": "9.jpg", "width": 40, "height": 30}],
        "categories": [{"id": 1, "name": "person"}],
        "annotations": [{"id": 1, "image_id": 9, "category_id": 1, "bbox": [1, 2, 10, 10]}],
    }
    kinds = ("instances_train", "instances_val", "person_keypoints_val")
    annotations = zipped({f"annotations/{kind}2017.json": json.dumps(truth) for kind in kinds})
    images = zipped({"val2017/": "", "val2017/9.jpg": jpeg()})
    server.serve("coco2017", {"annotations_trainval2017.zip": annotations, "val2017.zip": images})
    data = load(fetch("coco2017", split="valid", mirror=server.url))
    assert (list(data.splits), len(data.boxes), data.path(0).read_bytes()) == (["val"], 1, jpeg())


@pytest.mark.parametrize("ranges", [True, False])
def test_a_cut_download_is_never_taken_for_whole_and_continues(server, archive, tmp_path, ranges):
    server.cuts, server.ranges = download.ATTEMPTS + 1, ranges
    with pytest.raises(InputError, match="Run the command again"):
        fetch("voc2012", mirror=server.url)
    assert not (tmp_path / "voc2012").exists() and not list(tmp_path.glob(f"cache/*/{VOC2012}"))
    assert len(load(fetch("voc2012", mirror=server.url))) == 1
    assert next(tmp_path.glob(f"cache/*/{VOC2012}")).read_bytes() == archive
    assert (server.asked[download.ATTEMPTS][1] > len(archive) / 2) == ranges


def test_a_leftover_as_long_as_the_file_starts_it_again(server, archive, tmp_path):
    (tmp_path / ".file.part").write_bytes(bytes(len(archive)))
    with download.requests.Session() as session:
        assert download.download(f"{server.url}/{VOC2012}", tmp_path / "file", session).read_bytes() == archive


def test_a_wrong_checksum_discards_the_download(server, archive, tmp_path):
    server.files[VOC2012] = archive.replace(b"cat", b"dog")
    with pytest.raises(InputError, match="MD5"):
        fetch("voc2012", mirror=server.url)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


@pytest.mark.parametrize("name", ["VOCdevkit/VOC2012/Annotations/../../escaped", "{tmp}/escaped"])
def test_archive_paths_cannot_leave_the_folder(server, tmp_path, name):
    server.serve("voc2012", {VOC2012: tarred({name.format(tmp=tmp_path): b"x"})})
    with pytest.raises(InputError, match="leads out"):
        fetch("voc2012", mirror=server.url)
    assert [path.name for path in tmp_path.iterdir()] == ["cache"]


def test_links_in_an_archive_are_not_followed(server, tmp_path):
    (tmp_path / "outside").mkdir()
    links = [("VOCdevkit/VOC2012/Annotations", str(tmp_path / "outside"))]
    server.serve("voc2012", {VOC2012: tarred(voc(2012, "train"), links)})
    assert len(load(fetch("voc2012", mirror=server.url))) == 1
    assert not list((tmp_path / "outside").iterdir())


@pytest.fixture
def open_images(server):
    def rows(header, *lines):
        return "\n".join([header, *(f"{image:016x},{rest}" for image, rest in lines)]).encode()

    def boxes(*lines):
        header = "ImageID,LabelName,XMin,XMax,YMin,YMax,IsGroupOf"
        return rows(header, *((image, f"/m/{label},0.1,0.5,0.2,0.6,0") for image, label in lines))

    leaves = [{"LabelName": "/m/cat"}, {"LabelName": "/m/dog"}]
    top = [{"LabelName": "/m/pet", "Subcategory": leaves}, {"LabelName": "/m/car"}]
    labels = "ImageID,Source,LabelName,Confidence"
    files = {
        "class-descriptions-boxable.csv": b"/m/pet,Pet\n/m/cat,Cat\n/m/dog,Dog\n/m/car,Car\n",
        "bbox_labels_600_hierarchy.json": json.dumps({"LabelName": "/m/0bl9f", "Subcategory": top}).encode(),
        "oidv6-train-annotations-bbox.csv": boxes((1, "cat"), (2, "car"), (3, "cat"), (4, "dog")),
        "train-annotations-human-imagelabels-boxable.csv": rows(labels, (2, "verification,/m/pet,0")),
        "validation-annotations-bbox.csv": boxes((5, "cat"), (5, "dog")),
        "validation-annotations-human-imagelabels-boxable.csv": rows(labels, (5, "verification,/m/car,0")),
    }
    images = {f"{'train' if image < 5 else 'validation'}/{image:016x}.jpg": jpeg() for image in range(1, 6)}
    server.serve("openimages", files | images)
    return lambda **options: fetch("openimages", **{"split": "train,val", "mirror": server.url} | options)


def test_open_images_annotations_come_without_images(server, open_images):
    data = load(open_images())
    assert (len(data), len(data.boxes), data.classes.names) == (5, 6, ("Pet", "Cat", "Dog", "Car"))
    assert not [name for name, _ in server.asked if name.endswith(".jpg")]


def test_chosen_classes_bring_their_images_and_label_states(open_images):
    data = load(open_images(classes="Cat,Car", count=1))
    assert (data.classes.names, [int(id, 16) for id in data.images.id.to_pylist()]) == (("Cat", "Car"), [1, 2, 5])
    assert dense_states(data).tolist() == [[COMPLETE, UNKNOWN], [ABSENT, COMPLETE], [COMPLETE, ABSENT]]
    assert all(data.path(row).read_bytes() == jpeg() for row in range(3))
    pets = load(open_images(classes="Pet", out="pets"))
    assert (pets.classes.names, pets.classes.parents, len(pets)) == (("Pet", "Cat", "Dog"), ((), (0,), (0,)), 4)


def test_a_mistyped_class_is_refused_before_the_large_files(server, open_images):
    with pytest.raises(InputError, match="Did you mean 'Cat'"):
        open_images(classes="cat")
    assert len(server.asked) == 1


def test_an_image_id_cannot_name_a_path(server, open_images):
    name = "validation-annotations-bbox.csv"
    server.files[name] = server.files[name].replace(b"0000000000000005", b"../../escaped")
    with pytest.raises(InputError, match="no Open Images id"):
        open_images(classes="Cat")


def test_a_file_with_neither_length_nor_checksum_is_refused(server, open_images):
    server.lengths = False
    with pytest.raises(InputError, match="gives no length"):
        open_images()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["coco"], "Did you mean 'coco2017'"),
        (["voc2012", "--split", "test"], "There is no split 'test'"),
        (["voc2012", "--classes", "cat"], "is for openimages"),
        (["openimages", "--count", 5], "needs --classes"),
        (["voc2012"], "404"),
    ],
)
def test_bad_requests_exit_2(cli, server, arguments, message):
    result = cli("fetch", *arguments, "--mirror", server.url)
    assert result.code == 2 and message in result.err
    assert len(server.asked) <= 1
