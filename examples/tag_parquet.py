"""Tags the `text` column of a Parquet data set with Ray Data, loading the model once per worker.

python examples/tag_parquet.py MODEL INPUT OUTPUT [WORKERS]
"""

import os
import sys

import pyarrow as pa
import ray
import slotwise

# Stated, because it cannot be inferred from a batch without values.
VALUE = pa.struct(
    {
        "slot": pa.string(),
        "value": pa.string(),
        "start": pa.int64(),
        "end": pa.int64(),
        "score": pa.float64(),
        "canonical": pa.string(),
    }
)


class Worker:
    def __init__(self, model: "ray.ObjectRef[slotwise.Model]") -> None:
        os.environ["RAYON_NUM_THREADS"] = "1"  # Ray already runs a worker per core.
        self.model = ray.get(model)

    def __call__(self, batch: pa.Table) -> pa.Table:
        tagged = self.model.tag_many(text or "" for text in batch["text"].to_pylist())
        return batch.append_column("slots", pa.array([row["slots"] for row in tagged], pa.list_(VALUE)))


def main(model: str, source: str, target: str, workers: str = "2") -> None:
    # The model travels as a pickle of a few megabytes; each machine downloads the base once.
    ray.init(include_dashboard=False)
    shared = ray.put(slotwise.load(model))
    rows = ray.data.read_parquet(source).repartition(target_num_rows_per_block=1000).materialize()
    pool = ray.data.ActorPoolStrategy(size=int(workers))
    tagged = rows.map_batches(
        Worker, fn_constructor_args=[shared], compute=pool, batch_size=1000, batch_format="pyarrow"
    )
    tagged.materialize().write_parquet(target)


if __name__ == "__main__":
    main(*sys.argv[1:])
