import io
import os
import pickle
import tracemalloc
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import irisdex
from irisdex import formats


def random_templates(count, shape=(3, 13), masks=True, **labels):
    codes, usable = np.random.default_rng(count).random((2, count, *shape)) < 0.5
    return irisdex.Templates(codes, usable if masks else None, **labels)


def assert_same(got, wanted):
    assert np.array_equal(got.codes, wanted.codes)
    assert np.array_equal(got.masks, wanted.masks)
    for label in ("shape", "encoder", "max_shift", "eyes", "names"):
        assert getattr(got, label) == getattr(wanted, label)


def array_header(shape, dtype="u1"):
    stream = io.BytesIO()
    header = {"descr": dtype, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(stream, header)
    return stream.getvalue()


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(
    ids=st.lists(st.text(st.characters(min_codepoint=1), min_size=1), min_size=1, max_size=9),
    shape=st.tuples(st.integers(1, 4), st.integers(1, 40)),
    masks=st.booleans(),
    step=st.integers(1, 4),
)
def test_round_trip_whole_and_in_batches(tmp_path_factory, ids, shape, masks, step):
    folder, count = tmp_path_factory.mktemp("sets"), len(ids)
    labels = {"eyes": (["L", None, "R"] * 3)[:count], "quality": {"focus": range(count)}}
    saved = random_templates(count, shape, masks, names=ids, encoder="x", max_shift=3, **labels)
    irisdex.save(folder / "a.npz", saved, ids=ids)
    loaded = irisdex.load(folder / "a.npz")
    assert_same(loaded, saved)
    assert loaded.quality["focus"].tolist() == list(range(count))
    batches = list(formats.read_batches(folder / "a.npz", step))
    assert [person for batch in batches for person in batch.ids] == ids
    assert formats.save_batches(folder / "b.npz", batches) == count
    assert (folder / "a.npz").read_bytes() == (folder / "b.npz").read_bytes()


def test_numpy_reads_our_sets_and_we_read_its(tmp_path):
    saved = random_templates(5, masks=False, names=["a/L/1", "a/R/1", "b/1", "c", "d"])
    irisdex.save(tmp_path / "ours.npz", saved)
    with np.load(tmp_path / "ours.npz", allow_pickle=False) as ours:
        arrays = {name: ours[name] for name in ("names", "shape", "codes", "masks")}
    assert np.array_equal(arrays["codes"], np.packbits(saved.codes.reshape(5, -1), axis=1))
    assert np.unpackbits(arrays["masks"], axis=1)[:, :39].all()
    for changes in (
        {},
        {"names": arrays["names"].astype("S")},
        {"codes": np.asfortranarray(arrays["codes"])},
        {"codes": saved.codes, "masks": saved.masks.astype(float)},
        {"notes": np.array([{"never": "unpickled"}])},
    ):
        np.savez_compressed(tmp_path / "theirs.npz", **arrays | changes)
        assert_same(irisdex.load(tmp_path / "theirs.npz"), saved)
        batches = formats.read_batches(tmp_path / "theirs.npz", 2)
        assert_same(irisdex.Templates.concatenate(batch.templates for batch in batches), saved)
    assert irisdex.load(tmp_path / "ours.npz").packed_masks is None


def test_plain_arrays(tmp_path):
    several = random_templates(4)
    for saved, index in ((several, slice(None)), (several[0], 0)):
        np.savez(tmp_path / "a.npz", codes=saved.codes[index], masks=saved.masks[index])
        np.save(tmp_path / "a_code.npy", saved.codes[index].astype(np.uint8))
        np.save(tmp_path / "a_mask.npy", np.asfortranarray(saved.masks[index]))
        assert_same(irisdex.load(tmp_path / "a.npz"), saved)
        assert_same(irisdex.load(tmp_path / "a_code.npy"), saved)
        assert_same(irisdex.load(saved.codes[index]), saved.without_masks())


def test_an_empty_set(tmp_path):
    irisdex.save(tmp_path / "a.npz", random_templates(0))
    assert_same(irisdex.load(tmp_path / "a.npz"), random_templates(0))


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_nothing_is_unpickled(tmp_path):
    trap = np.array([Trap(tmp_path / "sprung")])
    np.save(tmp_path / "a.npy", trap)
    np.savez(tmp_path / "a.npz", codes=np.zeros((1, 2, 8), bool), names=trap)
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(trap))
    for name in ("a.npy", "a.npz", "a.pkl"):
        with pytest.raises(irisdex.InputError, match=f"{name}: .*pickle"):
            irisdex.load(tmp_path / name)
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"names": ["a"]}, "expected 2 names"),
        ({"masks": np.zeros((3, 2), np.uint8)}, "masks must have the shape"),
        ({"shape": [20, 512]}, r"must have shape \(n, 1280\)"),
        ({"shape": [2**40, 2**40]}, "rows must be"),
        ({"shape": [1, 2, 3]}, "shape must describe"),
        ({"codes": np.zeros((2, 2))}, "dtype uint8"),
        ({"eyes": ["L", "middle"]}, "an eye must be"),
        ({"max_shift": -1}, "max_shift"),
    ],
)
def test_inconsistent_sets(tmp_path, changes, cause):
    arrays = {"names": ["a", "b"], "shape": [2, 8], "codes": np.zeros((2, 2), np.uint8)}
    np.savez(tmp_path / "a.npz", **arrays | changes)
    with pytest.raises(irisdex.InputError, match=f"a.npz: .*{cause}"):
        irisdex.load(tmp_path / "a.npz")


@pytest.mark.parametrize("archive_agrees", [False, True])
def test_a_set_that_claims_more_than_it_holds(tmp_path, archive_agrees):
    header = array_header((1_000_000, 20, 512))
    with zipfile.ZipFile(tmp_path / "a.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("codes.npy", header + bytes(99))
        if archive_agrees:
            archive.getinfo("codes.npy").file_size = len(header) + 10_240_000_000
    (tmp_path / "a.npy").write_bytes(header + bytes(99))
    for name in ("a.npz", "a.npy"):
        with pytest.raises(irisdex.InputError, match=r"10,240,000,\d+ bytes"):
            irisdex.load(tmp_path / name)


def test_damage_at_the_end_is_found_before_the_first_batch(tmp_path):
    saved = random_templates(300, (20, 512))
    irisdex.save(tmp_path / "a.npz", saved)
    content = bytearray((tmp_path / "a.npz").read_bytes())
    content[content.index(saved.packed_masks[-1].tobytes())] ^= 1
    (tmp_path / "a.npz").write_bytes(content)
    with pytest.raises(irisdex.InputError, match="damaged"):
        next(formats.read_batches(tmp_path / "a.npz", 10))
    with pytest.raises(irisdex.InputError, match="damaged"):
        irisdex.load(tmp_path / "a.npz")


def test_batches_pass_in_bounded_memory(tmp_path):
    batch = random_templates(200, (20, 512))
    tracemalloc.start()
    try:
        formats.save_batches(tmp_path / "a.npz", ((None, batch) for _ in range(80)))
        count = sum(len(part.templates) for part in formats.read_batches(tmp_path / "a.npz", 200))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert count == 16_000
    assert peak < (tmp_path / "a.npz").stat().st_size / 4


def test_a_failed_save_keeps_the_old_file_and_leaves_nothing(tmp_path):
    irisdex.save(tmp_path / "a.npz", random_templates(2))
    before = (tmp_path / "a.npz").read_bytes()
    with pytest.raises(irisdex.InputError, match="expected templates of shape"):
        formats.save_batches(
            tmp_path / "a.npz", [(None, random_templates(1, (1, n))) for n in (8, 9)]
        )
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]
    with pytest.raises(irisdex.InputError, match=r"a\.npz: cannot be written"):
        irisdex.save(tmp_path / "missing/a.npz", random_templates(2))


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_sets_are_private(tmp_path):
    irisdex.save(tmp_path / "a.npz", random_templates(2))
    assert (tmp_path / "a.npz").stat().st_mode & 0o777 == 0o600
