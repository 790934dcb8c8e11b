"""Record the pins of encoder versions that have none: python tests/encoder/pins/record.py

Existing pins are never rewritten. The images are generated eyes, kept as files so that the pins
do not depend on the generator.
"""

import json
from dataclasses import asdict
from pathlib import Path

import irisdex
from irisdex.encoder import ENCODERS

HERE = Path(__file__).parent

for name, encoder in ENCODERS.items():
    if not (HERE / f"{name}.npz").exists():
        templates = [
            irisdex.encode(image, name).replace(names=[image.name])
            for image in sorted(HERE.glob("*.png"))
        ]
        irisdex.save(HERE / f"{name}.npz", irisdex.Templates.concatenate(templates))
        (HERE / f"{name}.json").write_text(json.dumps(asdict(encoder)) + "\n")
        print("recorded", name)
