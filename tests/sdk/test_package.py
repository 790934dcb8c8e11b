"""What an installation holds, and what it needs."""

import subprocess
import sys
from pathlib import Path

import irisdex

SOURCE = Path(__file__).parents[2] / "src" / "irisdex"
INSTALLED = Path(irisdex.__file__).parent


def test_every_module_stub_and_resource_is_installed():
    built = {".dll", ".dylib", ".pxd", ".pxi", ".pyc", ".pyd", ".pyx", ".so", ".0"}
    sources = [path.relative_to(SOURCE) for path in SOURCE.rglob("[!.]*") if path.is_file()]
    assert Path("py.typed") in sources
    assert not [p for p in sources if p.suffix not in built and not (INSTALLED / p).is_file()]


def test_every_extension_has_a_stub():
    stems = {path.stem for path in SOURCE.glob("*.pyx")}
    assert stems and stems == {path.stem for path in INSTALLED.glob("*.pyi")}


def test_templates_alone_load_neither_opencv_nor_an_extra(tmp_path):
    script = """
import sys
import irisdex
from irisdex import synthetic

irisdex.save("set.npz", synthetic.codes(20))
codes = irisdex.load("set.npz")
irisdex.compare(codes, codes)
with irisdex.Gallery.create("gallery") as gallery:
    gallery.add([str(number) for number in range(20)], codes)
    assert gallery.identify(codes[3:4])[0][0].id == "3"
print(*sys.modules)
"""
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert not {"cv2", "dask", "matplotlib", "scipy"} & set(loaded.split())
