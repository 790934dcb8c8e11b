"""One gallery spread over a Dask cluster. Searching needs the `cluster` extra."""

from irisdex.cluster._gallery import ShardedGallery
from irisdex.cluster._split import split
from irisdex.cluster._tasks import connect

__all__ = ["ShardedGallery", "connect", "split"]
