"""The main job, small enough for an emulated CPU. The argument is the kernel that must run."""

import sys

import irisdex
from irisdex import _core, synthetic

if _core.kernel() != sys.argv[1]:
    sys.exit(f"expected the {sys.argv[1]} kernel, got {_core.kernel()}")

gallery = irisdex.Gallery()
gallery.add(["enrolled"], irisdex.encode(synthetic.eye_image(0)))
others = synthetic.codes(2000)
crowd = irisdex.Gallery()
crowd.add([str(number) for number in range(len(others))], others)

for method in ("exact", "cascade"):
    found = [
        [match.id for match in people.identify(probe, method=method)[0]]
        for people, probe in [
            (gallery, irisdex.encode(synthetic.eye_image(0, 1))),
            (gallery, irisdex.encode(synthetic.eye_image(1))),
            (crowd, synthetic.recapture(others[7:8])),
        ]
    ]
    if found != [["enrolled"], [], ["7"]]:
        sys.exit(f"{method} search found {found}")
print(f"{sys.argv[1]}: right answers")
