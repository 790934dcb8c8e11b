"""Write a small gallery of generated eyes in the present format, for later versions to open.

Run it once for each new format, and keep the earlier archives.
"""

import shutil
import tempfile
from pathlib import Path

import irisdex
from irisdex import synthetic


def captures(number):
    images = (synthetic.eye_image(identity, number) for identity in range(6))
    return irisdex.Templates.concatenate(irisdex.encode(image) for image in images)


with tempfile.TemporaryDirectory() as scratch:
    eyes = captures(0).replace(eyes=["L", "R", None] * 2, names=[f"{at}.png" for at in range(6)])
    eyes = eyes.replace(images=[b"an image", *[None] * 5])
    with irisdex.Gallery.create(Path(scratch, "gallery"), keep_images=True) as gallery:
        gallery.add(["ada", "ada", "Ada", "gone", "007"], eyes[:5])
        gallery.add("眼", eyes[5].without_masks())
        gallery.set_attributes({"ada": {"born": 1990}})
        gallery.remove("gone")
        gallery.pin_threshold(0.375)
        name = f"format-{gallery.info().format}"
    irisdex.save(Path(scratch, "probes.npz"), captures(1))
    shutil.make_archive(str(Path(__file__).with_name(name)), "zip", scratch)
