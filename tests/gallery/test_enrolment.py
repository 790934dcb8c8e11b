import numpy as np

from irisdex import Templates

join = Templates.concatenate


def refusals(enrolment):
    return [(r.position, r.id, r.kind, r.other) for r in enrolment.refused]


def test_unusable_templates_are_left_out_and_a_second_run_adds_nothing(gallery, eyes):
    blank = Templates(np.zeros((2, 20, 512), bool), encoder=eyes.encoder)
    people, batch = ["ada", "ada", "bob", "bob", "cy"], join([eyes[:2], blank, eyes[2]])
    gallery.enroll(people[:2], batch[:2])
    for counts in ((1, 2), (0, 3)):
        enrolment = gallery.enroll(people, batch, check_duplicates=True)
        assert (enrolment.stored, enrolment.repeated) == counts
        assert refusals(enrolment) == [(2, "bob", "unusable", None), (3, "bob", "unusable", None)]
    assert list(gallery) == ["ada", "cy"]


def test_two_people_are_not_merged_under_one_id(gallery, eyes, again):
    gallery.enroll("ada", eyes[0].replace(eyes="L"))
    stranger = eyes[1:3].replace(eyes=["L", "R"])
    enrolment = gallery.enroll(["ada", "ada", "bob"], join([stranger, eyes[3]]))
    assert refusals(enrolment) == [(0, "ada", "mismatch", None), (1, "ada", "mismatch", None)]
    assert gallery.enroll("ada", eyes[1]).refused  # an unlabelled eye may be the left one
    assert gallery.enroll("bob", eyes[4].replace(eyes="R")).refused
    assert gallery.enroll("ada", stranger, allow_mismatch=True).stored == 2


def test_new_captures_and_the_other_eye_are_welcome(gallery, eyes, again):
    gallery.enroll("ada", eyes[0].replace(eyes="L"))
    assert gallery.enroll("ada", eyes[1].replace(eyes="R")).stored == 1
    assert gallery.enroll("ada", again[:2].replace(eyes=["R", "L"])).stored == 2  # swapped labels


def test_a_matching_capture_vouches_for_a_more_distant_one(gallery, eyes):
    drifting = np.repeat(eyes[0].codes, 3, axis=0)
    drifting[1:, :5] ^= True
    drifting[2, 5:10] ^= True
    captures = Templates(drifting)
    gallery.enroll("ada", captures[0])
    assert gallery.enroll("ada", captures[2]).refused
    assert gallery.enroll("ada", captures[[2, 1]]).stored == 2


def test_duplicates_are_left_out_on_request(gallery, ids, eyes, again):
    gallery.add(ids[:50], eyes[:50])
    people = ["twice", "new", "twice", "new", "copy", ids[9]]
    batch = join([eyes[60], eyes[61], again[7], again[61], again[61], again[9]])
    steps = []
    enrolment = gallery.enroll(
        people, batch, check_duplicates=True, progress=lambda *step: steps.append(step)
    )
    assert refusals(enrolment) == [
        (0, "twice", "duplicate", ids[7]),
        (2, "twice", "duplicate", ids[7]),
        (4, "copy", "duplicate", "new"),
    ]
    assert (enrolment.stored, len(gallery)) == (3, 51)
    assert steps == sorted(steps) and steps[-1] == (6, 6)
    assert gallery.enroll(people, batch).stored == 3


def test_a_first_batch_is_checked_against_itself(gallery, eyes, again):
    enrolment = gallery.enroll(["b", "c", "a"], join([eyes[:2], again[0]]), check_duplicates=True)
    assert refusals(enrolment) == [(2, "a", "duplicate", "b")]
