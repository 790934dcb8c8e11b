"""The main job on slices of the real data, through the commands and with default settings."""

import numpy as np
import pytest

import irisdex
from irisdex import sources

TWICE_ENROLLED = {
    ("008", "042"),
    ("012", "176"),
    ("053", "183"),
    ("074", "134"),
    ("094", "150"),
    ("140", "144"),
}


@pytest.mark.parametrize("name", ["casia-interval", "iitd"])
def test_first_images_find_the_others(run, data, gallery, tmp_path, name):
    second_ids = {second for _, second in TWICE_ENROLLED} if name == "iitd" else set()
    people = [path for path in sorted((data / name).iterdir()) if path.name not in second_ids][::5]
    members, strangers = people[5:], people[:5]
    rows, probes = ["path,id,eye"], {}
    for person in members:
        for eye in person.iterdir():
            first, *others = sorted(eye.iterdir())
            rows.append(f'"{first}",{person.name},{eye.name}')
            probes |= {str(path): person.name for path in others[:3]}
    (tmp_path / "first.csv").write_text("\n".join(rows))
    run("enroll", gallery, tmp_path / "first.csv", status=(0, 1))
    records = run("identify", gallery, *probes, *strangers, "--json", status=(0, 1)).records
    named = [(probes.get(r["probe"]), match["id"]) for r in records for match in r["matches"]]
    assert len(records) > len(probes) >= 80
    assert [pair for pair in named if pair[0] != pair[1]] == []
    assert len(named) >= 0.95 * len(probes)


def test_dedupe_names_those_enrolled_twice(run, data, gallery):
    run("enroll", gallery, data / "codes/iitd-lg.npz", status=(0, 1))
    records = run("dedupe", gallery, "--json").records
    assert {(record["first"], record["second"]) for record in records} == TWICE_ENROLLED


def test_no_subject_alone_is_taken_for_a_wrong_folder(data):
    templates = irisdex.load(data / "codes/iitd-lg.npz")
    ids = np.array([name.split("/")[0] for name in templates.names])
    for person in np.unique(ids):
        own = templates[ids == person]
        samples = sources.Samples(own, [str(person)] * len(own), own.names, in_set=True)
        assert sources.LayoutGuard([]).screen(samples) == ({}, [])


def test_a_person_from_a_mirroring_sensor_is_a_duplicate(run, data, gallery):
    run("enroll", gallery, data / "casia-lamp-hard/030", "--id", "lamp")
    again = data / "casia-interval/164/L/S1164L01.jpg"
    [record] = run("enroll", gallery, again, "--check-duplicates", "--json", status=3).records
    assert [(m["id"], m["eye"], m["flip"]) for m in record["matches"]] == [
        ("lamp", "R", "mirrored")
    ]
