import pytest

from irisdex import Gallery, synthetic
from irisdex.cluster import ShardedGallery

PEOPLE = 400


@pytest.fixture(scope="package")
def client(tmp_path_factory):
    """Two worker processes, on loopback, that come back if they are killed."""
    distributed = pytest.importorskip("distributed")
    with (
        # Dask drops a worker for good if it is down again just this long after an earlier kill.
        pytest.importorskip("dask").config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
            local_directory=tmp_path_factory.mktemp("dask"),
            silence_logs=50,
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="package")
def people():
    """Ids and templates: two eyes each, and every 40th person again under another id."""
    codes = synthetic.codes(2 * PEOPLE)
    ids = [f"person {at // 2}" for at in range(len(codes))]
    again = synthetic.recapture(codes[::80], distance=0.2)
    ids += [f"alias {at}" for at in range(len(again))]
    both = codes.concatenate([codes, again])
    eyes = ["LR"[at % 2] for at in range(len(both))]
    return ids, both.replace(eyes=eyes, names=[f"{at}.png" for at in range(len(both))])


@pytest.fixture(scope="package")
def single(people):
    """One gallery of `people`, to be left unchanged."""
    gallery = Gallery()
    gallery.add(*people)
    return gallery


@pytest.fixture
def sharded(client, people, tmp_path):
    with ShardedGallery.create(tmp_path / "sharded", shards=3, client=client) as gallery:
        gallery.add(*people)
        yield gallery
