import numpy as np
import pytest

from irisdex import (
    DamagedGalleryError,
    InputError,
    Templates,
    UnusableTemplateError,
    _core,
    compare,
    synthetic,
)
from irisdex._core import Index, SearchOptions

NONE = np.empty(0, np.uint64)


def ranked(probes, stored, ids, threshold, k):
    """Each probe's (id, score, shift), from the full table of scores."""
    table, rows = compare(probes, stored), []
    for probe in range(len(probes)):
        scores, shifts = table.scores[probe], table.shifts[probe]
        best = {}
        for i in np.lexsort((shifts, ids, abs(shifts), scores)):
            if scores[i] <= threshold:
                best.setdefault(ids[i], (probe, ids[i], scores[i], shifts[i]))
        rows += list(best.values())[:k]
    return rows


def rows_of(found):
    return found.matches[["probe", "id", "score", "shift"]].tolist()


@pytest.mark.parametrize("shape", [(4, 100), (20, 512)], ids=str)
@pytest.mark.parametrize(("threshold", "k"), [(1, 7), (1, None), (0.45, 3), (0.3, None)])
def test_exact_search_ranks_people_through_adds_and_removes(shape, threshold, k, each_kernel):
    rng = np.random.default_rng(0)
    codes = synthetic.codes(1300, shape=shape)
    parts = [codes[:300].without_masks(), codes[300:1000], codes[1000:1203].without_masks()]
    ids = rng.integers(0, 500, 1203).astype(np.uint64)
    index = Index(shape)
    slots = np.concatenate([index.add(ids[:300], parts[0]), index.add(ids[300:1000], parts[1])])
    gone = rng.random(1000) < 0.3
    index.remove_slots(slots[gone])
    index.add(ids[1000:], parts[2])
    kept = np.append(~gone, np.ones(203, bool))
    stored = Templates.concatenate(parts)[kept]
    assert (len(index), index.slots) == (len(stored), 1000)

    for probes in (synthetic.recapture(codes[::250], distance=0.1), codes[7:9].without_masks()):
        expected = ranked(probes, stored, ids[kept], threshold, k)
        for threads, _ in enumerate(each_kernel(), 1):
            options = SearchOptions(method="exact", threshold=threshold, k=k, threads=threads)
            found = index.search(probes, options)
            assert rows_of(found) == expected
            assert found.work == 1


def test_a_refused_batch_leaves_nothing_behind():
    codes = synthetic.codes(400)
    index = Index(codes.shape)
    index.remove_slots(index.add(np.arange(100), codes[:100])[::2])
    spoiled = Templates.concatenate([codes[100:], Templates(np.zeros(codes.shape))])
    with pytest.raises(UnusableTemplateError, match="template 300 "):
        index.add(np.arange(301), spoiled)
    assert (len(index), index.slots) == (50, 100)
    assert len(index.search(codes, SearchOptions(method="exact", threshold=0.2)).matches) == 50
    index.add(np.arange(300), codes[100:])
    assert (index.check(0, 350) == _core.INTACT).all()


def test_ties_at_the_kth_place_can_be_kept():
    one = synthetic.codes(1)
    index = Index(one.shape)
    index.add(np.arange(200, 0, -1), one[[0] * 200])
    assert index.search(one, SearchOptions(k=2, threshold=0.3)).matches["id"].tolist() == [1, 2]
    assert len(index.search(one, SearchOptions(k=2, threshold=0.3, keep_ties=True)).matches) == 200


@pytest.mark.parametrize("method", ["exact", "cascade"])
def test_a_subset_hides_every_other_slot(method):
    codes = synthetic.codes(1500)
    index = Index(codes.shape)
    index.add(np.arange(1500), codes)
    probes = codes[[3, 4, 1400]]
    found = index.search(probes, SearchOptions(method=method, threshold=0.3, slots=[3, 9, 1400]))
    assert found.matches["id"].tolist() == [3, 1400]
    assert not len(
        index.search(probes, SearchOptions(method=method, threshold=1, slots=NONE)).matches
    )
    with pytest.raises(InputError):
        index.search(probes, SearchOptions(slots=[9, 3]))


@pytest.mark.parametrize("method", ["exact", "cascade"])
def test_duplicates_compare_each_pair_of_ids_once(method):
    codes = synthetic.codes(1100)
    again = synthetic.recapture(codes[[5, 600, 1099, 7]], distance=0.15)
    index = Index(codes.shape)
    index.add([*range(1100), 2005, 2600, 3099, 7], Templates.concatenate([codes, again]))
    options = SearchOptions(method=method, threshold=0.33)
    parts = [index.duplicates(first, 550, options).matches for first in (0, 550, 1100, 1650)]
    assert np.concatenate(parts)[["probe", "id"]].tolist() == [(5, 2005), (600, 2600), (1099, 3099)]


def test_an_error_in_the_progress_callback_cancels_the_search():
    codes = synthetic.codes(2000)
    index = Index(codes.shape)
    index.add(np.arange(2000), codes)

    def interrupt(done, total):
        raise KeyboardInterrupt(done < total)

    with pytest.raises(KeyboardInterrupt, match="True"):
        index.search(
            codes, SearchOptions(method="exact", max_shift=200, threads=2, progress=interrupt)
        )
    index.remove_slots([0])


def stored_arrays(codes):
    planes = np.zeros((-(-len(codes) // _core.BLOCK), _core.item_sizes(codes.shape)[-1]), np.uint8)
    slots = np.arange(len(codes), dtype=np.uint64)
    return _core.make_items(codes, slots + 10, slots, planes)


def attached(arrays, hidden=NONE):
    index = Index((20, 512))
    index.attach(arrays, len(arrays[0]), len(arrays[0]) - len(hidden), hidden)
    return index


def test_every_kernel_stores_the_same_bytes(each_kernel):
    codes = synthetic.codes(100, shape=(9, 301))
    first, *others = [stored_arrays(codes) for _ in each_kernel()]
    for arrays in others:
        assert all(map(np.array_equal, first, arrays))


def test_any_flipped_bit_is_found_and_blamed_on_its_slot():
    rng = np.random.default_rng(0)
    codes = synthetic.codes(1024)
    arrays = stored_arrays(codes)
    for trial in range(60):
        name, array = _core.ARRAYS[trial % 4], arrays[trial % 4]
        row, byte, bit = rng.integers((*array.shape, 8))
        slot = row
        if name == "planes":  # a block ends in one line for each slot
            tail = (byte - array.shape[1]) // 64 + 512
            slot = row * 512 + (tail if tail >= 0 else byte % 64 * 8 + bit)
        array[row, byte] ^= 1 << bit
        states = attached(arrays).check(0, 1024)
        assert np.flatnonzero(states != _core.INTACT).tolist() == [slot]
        assert states[slot] == (_core.BAD_SKETCH if name == "planes" else _core.LOST)
        with pytest.raises(DamagedGalleryError, match=f"slot {slot} "):
            attached(arrays).search(codes[slot], SearchOptions(method="cascade", threshold=0.3))
        found = attached(arrays, [slot]).search(
            codes[[slot, slot ^ 1]], SearchOptions(method="cascade")
        )
        assert found.matches["slot"].tolist() == [slot ^ 1]
        array[row, byte] ^= 1 << bit


@pytest.mark.parametrize("array", range(4))
def test_zeroed_or_cut_off_arrays_are_damage(array):
    codes = synthetic.codes(600)
    arrays = list(stored_arrays(codes))
    for broken in (np.zeros_like(arrays[array]), arrays[array][:-1]):
        parts = [broken if i == array else a for i, a in enumerate(arrays)]
        index = Index(codes.shape)
        with pytest.raises(DamagedGalleryError):
            index.attach(parts, 600, 600, NONE)
            index.search(codes[599], SearchOptions(method="cascade", threshold=0.3))


def test_the_threshold_ignores_order_and_history():
    codes = synthetic.codes(900)
    straight, winding = Index(codes.shape), Index(codes.shape)
    straight.add(np.arange(600), codes[:600])
    extra = winding.add(np.arange(300), codes[600:])
    for part in np.array_split(np.random.default_rng(0).permutation(600), 3):
        winding.threshold(SearchOptions())
        winding.add(part, codes[part])
    winding.threshold(SearchOptions())
    winding.remove_slots(extra)
    assert winding.threshold(SearchOptions()) == straight.threshold(SearchOptions())
    assert (winding.fetch(winding.sample())[0] == straight.fetch(straight.sample())[0]).all()
