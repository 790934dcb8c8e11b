import pytest

import irisdex
from irisdex.registrar import Registrar


@pytest.fixture
def registrar(tmp_path):
    with (
        irisdex.Gallery.create(tmp_path / "gallery", keep_images=True) as gallery,
        Registrar(gallery, jobs=1) as registrar,
    ):
        yield registrar
