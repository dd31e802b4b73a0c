"""Normalises the rows of a Dask array and averages its columns, on two worker processes.

The workers share one cache of kernels. The functions travel to them by pickle. On a real cluster,
point `KFUSE_CACHE_DIR` at a shared folder, or let each machine keep its own.
"""

from typing import Any

import dask.array as da
import numpy as np
from dask.distributed import Client, LocalCluster

import kfuse


@kfuse.jit
def standardise(block: Any, eps: float) -> Any:
    centred = block - block.mean(axis=-1, keepdims=True)
    return centred * kfuse.rsqrt((centred * centred).mean(axis=-1, keepdims=True) + eps)


def column_means(x: Any) -> Any:
    return x.mean(axis=0)


def main() -> None:
    data = np.random.default_rng(0).standard_normal((8192, 256), np.float32)
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, Client(cluster) as client:
        blocks = da.from_array(data, chunks=(512, -1))
        # With `meta`, Dask makes no trial call on an empty block.
        result = blocks.map_blocks(standardise, 1e-5, meta=data[:0]).compute()
        # Each worker holds one function, however many tasks brought it.
        traces = client.run(lambda f: (f(data[:512], 1e-5), f.traces)[1], standardise)

        # A reduction over the blocks takes a stream, which keeps the order of one whole sum.
        stream = kfuse.Stream(kfuse.jit(column_means), along="x")
        means = [stream.run_dask(x).compute() for x in (blocks, blocks.rechunk((700, 100)))]

    # A row's result does not depend on the rows that share its block.
    same = np.array_equal(result, standardise(data, 1e-5))
    print(f"same bits as one call: {same}; traces on each worker: {list(traces.values())}")
    whole = kfuse.jit(column_means, interpret=True)(data)
    print(f"same means for any chunks: {all(np.array_equal(x, whole) for x in means)}")


if __name__ == "__main__":
    main()
