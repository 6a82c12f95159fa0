import os
import pickle
import shutil
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from leaflight.data.cache import cache_usage, clear_cache
from leaflight.data.imageset import ImageSet
from leaflight.data.layouts.archives import Archive
from leaflight.data.manifest import Manifest
from leaflight.data.preprocessing import Preprocessing
from leaflight.errors import LeaflightError

SIZE = 64
IMAGE_BYTES = SIZE * SIZE * 3
preprocess = Preprocessing(SIZE)
decode = Preprocessing.__call__

# Loads a folder when a line arrives, then prints how many images it decoded and a checksum of all the pixels.
LOADER = f"""
import os, signal, sys, time, zlib
from pathlib import Path
from leaflight.data.imageset import ImageSet
from leaflight.data.manifest import Manifest
from leaflight.data.preprocessing import Preprocessing

decode, decoded = Preprocessing.__call__, []
def slow_decode(self, path):
    time.sleep(0.005)
    if path.name == sys.argv[2]:
        while not any(file.stat().st_size for file in Path(os.environ["LEAFLIGHT_CACHE"]).rglob("*.rgb")):
            time.sleep(0.005)
        os.kill(os.getpid(), signal.SIGKILL)
    decoded.append(path)
    return decode(self, path)
Preprocessing.__call__ = slow_decode

paths = sorted(Path(sys.argv[1]).iterdir())
print("ready", flush=True)
sys.stdin.readline()
images = ImageSet.load(Manifest([path.name for path in paths], paths), Preprocessing({SIZE}))
print(len(decoded), zlib.crc32(images.pixels(range(len(images)))))
"""


@pytest.fixture
def photos(tmp_path, scene):
    (tmp_path / "photos").mkdir()
    paths = [tmp_path / "photos" / f"{number:02}.bmp" for number in range(12)]
    for seed, path in enumerate(paths):
        scene(seed).save(path)
    return paths


@pytest.fixture
def decoded(monkeypatch):
    """The files that are decoded from here on."""
    paths = []
    monkeypatch.setattr(Preprocessing, "__call__", lambda self, path: paths.append(path) or decode(self, path))
    return paths


def load(paths, preprocessing=preprocess, **options):
    targets = np.eye(len(paths), dtype=bool)
    return ImageSet.load(Manifest([path.name for path in paths], paths, targets), preprocessing, **options)


def assert_true_to_files(images):
    expected = [decode(images.preprocessing, path) for path in images.manifest.sources]
    assert np.array_equal(images.pixels(np.arange(len(images))), expected)


def pixel_file(cache):
    (file,) = cache.rglob("*.rgb")
    return file


def start_loader(folder, die_at=""):
    command = [sys.executable, "-c", LOADER, folder, die_at]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


@pytest.mark.parametrize("use_cache", [True, False])
def test_unreadable_images_are_listed_and_never_replaced(photos, cache, use_cache):
    photos[0].unlink()
    photos[5].write_bytes(b"")
    images = load(photos, cache=use_cache)
    assert images.failures == [("00.bmp", "missing file"), ("05.bmp", "empty file")]
    assert images.manifest.targets.argmax(axis=1).tolist() == [1, 2, 3, 4, 6, 7, 8, 9, 10, 11]
    assert_true_to_files(images)
    assert cache.exists() == use_cache


def test_a_set_can_be_empty(tmp_path):
    for paths in ([], [tmp_path / "gone.jpg"]):
        images = pickle.loads(pickle.dumps(load(paths)))
        assert (len(images), len(images.failures), images.pixels([]).shape) == (0, len(paths), (0, SIZE, SIZE, 3))


def test_only_changed_and_added_files_are_decoded(photos, scene, decoded):
    load(photos[:-1])
    decoded.clear()
    before = photos[3].stat()
    scene(99).save(photos[3])
    os.utime(photos[3], ns=(before.st_atime_ns, before.st_mtime_ns))  # The same size and date, as after `cp -p`.
    assert_true_to_files(load([*reversed(photos), photos[0]]))
    assert sorted(decoded) == [photos[3], photos[-1]]


def test_subsets_of_a_folder_do_not_evict_each_other(photos, decoded):
    for subset in (photos[:10], photos[10:], photos[:10], photos):
        assert_true_to_files(load(subset))
    assert sorted(decoded) == photos


def test_each_preprocessing_has_its_own_pixels(photos):
    for preprocessing in (preprocess, Preprocessing(16), Preprocessing(SIZE, "pad"), Preprocessing(SIZE, "pad", "red")):
        assert_true_to_files(load(photos, preprocessing))


def test_the_cache_stays_bounded_and_earlier_sets_stay_right(photos, scene, cache):
    first = load(photos)
    first_pixels = first.pixels(np.arange(12))
    for turn in range(12):
        scene(100 + turn).save(photos[turn])
        photos[-turn] = photos[-turn].rename(photos[0].with_name(f"renamed{turn}.bmp"))
        assert_true_to_files(load(photos))
        assert pixel_file(cache).stat().st_size <= 16 * IMAGE_BYTES
    assert np.array_equal(first.pixels(np.arange(12)), first_pixels)


def test_pixels_of_a_folder_that_is_gone_are_dropped(photos, tmp_path):
    load(photos)
    moved = photos[0].parent.rename(tmp_path / "moved")
    load(sorted(moved.iterdir()))
    (entry,) = cache_usage()
    assert f"12 images from {moved}" in str(entry)


@pytest.mark.parametrize(
    ("pattern", "damage", "decoded_again"),
    [
        ("*.rgb", lambda content: bytes([content[0] ^ 1]) + content[1:], 1),
        ("*.rgb", lambda content: content[: -IMAGE_BYTES - 5], 2),
        ("*.rgb", lambda content: bytes(len(content)), 12),
        ("*.rgb", None, 12),
        ("index*", lambda content: content[:-20], 12),
        ("index*", lambda content: content[:99] + bytes([content[99] ^ 1]) + content[100:], 12),
        ("index*", lambda content: b"", 12),
        ("index*", None, 12),
    ],
)
def test_a_damaged_cache_is_rebuilt(photos, cache, decoded, pattern, damage, decoded_again):
    load(photos)
    decoded.clear()
    (file,) = cache.rglob(pattern)
    if damage:
        file.write_bytes(damage(file.read_bytes()))
    else:
        file.unlink()
    assert_true_to_files(load(photos))
    assert_true_to_files(load(photos))
    assert len(decoded) == decoded_again
    assert pixel_file(cache).stat().st_size <= 14 * IMAGE_BYTES


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_killed_runs_leave_no_litter(photos, cache):
    for _ in range(2):
        loader = start_loader(photos[0].parent, die_at=photos[-1].name)
        loader.communicate("\n", timeout=120)
        assert loader.returncode == -9
    (pixel_file(cache).parent / ".index.json.gz.0.partial").write_bytes(b"as if killed while writing the index")
    assert_true_to_files(load(photos))
    assert pixel_file(cache).stat().st_size == 12 * IMAGE_BYTES
    assert len(list(pixel_file(cache).parent.iterdir())) == 2


def test_two_runs_at_once_decode_each_image_once(photos):
    loaders = [start_loader(photos[0].parent) for _ in range(2)]
    assert [loader.stdout.readline() for loader in loaders] == ["ready\n"] * 2
    for loader in loaders:
        print(file=loader.stdin, flush=True)
    counts, checksums = zip(*(loader.communicate(timeout=120)[0].split() for loader in loaders), strict=True)
    assert sorted(counts) == ["0", "12"]
    assert checksums[0] == checksums[1]


def test_ctrl_c_keeps_the_work_done(photos, decoded, monkeypatch):
    def interrupt(self, path):
        if path == photos[-1]:
            raise KeyboardInterrupt
        return decode(self, path)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Preprocessing, "__call__", interrupt)
        load(photos)
    assert_true_to_files(load(photos))
    assert len(decoded) <= 3


def test_space_is_checked_before_decoding(photos, decoded, monkeypatch):
    usage = shutil.disk_usage(photos[0])._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    with pytest.raises(LeaflightError, match=r"12 images needs .*leaflight cache --clear"):
        load(photos)
    assert not decoded


def test_an_unwritable_cache_is_a_clear_error(photos, cache):
    cache.write_text("a file in the way")
    with pytest.raises(LeaflightError, match=r"Cannot write the cache .* LEAFLIGHT_CACHE"):
        load(photos)


def test_memory_does_not_hold_the_set(photos):
    links = [photos[0].with_name(f"link{number}.bmp") for number in range(200)]
    for link in links:
        link.hardlink_to(photos[0])
    tracemalloc.start()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LOKY_MAX_CPU_COUNT", "1")
        load(links, Preprocessing(224))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(links) * 224 * 224 * 3 / 2


def test_clearing_deletes_only_what_leaflight_made(photos, cache):
    others = [cache / name for name in ("notes.txt", "pixels/mine/a.rgb", "archives/mine/a.zip", "archives/b.zip")]
    for path in others:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
    load(photos)
    (entry,) = cache_usage()
    assert clear_cache() == entry.bytes > 12 * IMAGE_BYTES
    assert cache_usage() == []
    assert sorted(path for path in cache.rglob("*") if path.is_file() and path.stat().st_size) == sorted(others)


def test_unpacked_zips_are_listed_and_cleared(photos, tmp_path):
    archive = Archive(Path(shutil.make_archive(tmp_path / "data", "zip", tmp_path, "photos")))
    unpacked = archive.unpack(allowance=10**6)
    assert ["archive of photos" in str(entry) for entry in cache_usage()] == [True]
    assert clear_cache() == archive.unpacked_bytes
    assert not unpacked.exists()


def test_a_view_pickles_without_pixels_and_outlives_the_cache(photos):
    view = load(photos).take([7, 2, 9, 4]).take([3, 0])
    assert view.manifest.ids == ["04.bmp", "07.bmp"]
    pickled = pickle.dumps(view)
    assert len(pickled) < IMAGE_BYTES
    assert_true_to_files(pickle.loads(pickled))
    clear_cache()
    load(photos[::-1])
    assert_true_to_files(view)
    assert_true_to_files(pickle.loads(pickled))
    photos[7].unlink()
    with pytest.raises(LeaflightError, match=r"no longer: 07\.bmp"):
        pickle.loads(pickled)


def test_batches_are_fresh_and_writable(photos):
    images = load(photos)
    batch = images.pixels(np.array([1, 1, 0]))
    assert type(batch) is np.ndarray
    batch[:] = 0
    assert_true_to_files(images)


@pytest.mark.parametrize("shape", [(SIZE, SIZE), (SIZE, SIZE, 3), (8, 12), (8, 12, 3)])
def test_arrays_need_no_cache(cache, shape):
    sources = np.random.default_rng(0).integers(0, 256, (5, *shape), dtype=np.uint8)
    images = ImageSet.load(Manifest(list("abcde"), sources), preprocess)
    assert_true_to_files(pickle.loads(pickle.dumps(images.take([4, 1]))))
    assert not cache.exists()


def test_relative_paths_are_told_apart_by_folder(tmp_path, scene, monkeypatch):
    for seed in range(2):
        (tmp_path / str(seed)).mkdir()
        monkeypatch.chdir(tmp_path / str(seed))
        scene(seed).save("a.bmp")
        assert_true_to_files(load([Path("a.bmp")]))
    assert len(cache_usage()) == 2
