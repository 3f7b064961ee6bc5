"""`NeighborLoader` under Lightning and Accelerate, in one process and on two ranks."""

import json
import sys
from pathlib import Path

import lightning
from accelerate import Accelerator
from torch_geometric.data import Data

import torch
from process_group import join_process_group, run_two_ranks
from shardmill.pyg import NeighborLoader

NODE_COUNT = 40


def create_loader(**options):
    edges = torch.randint(NODE_COUNT, (2, 800), generator=torch.Generator().manual_seed(0))
    data = Data(torch.arange(float(NODE_COUNT))[:, None], edges)
    return NeighborLoader(data, [2], batch_size=5, **options)


def get_seeds(batch):
    assert torch.equal(batch.x[:, 0].long(), batch.n_id)
    return batch.n_id[: batch.batch_size].tolist()


class SeedRecorder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)
        self.seeds_by_epoch = [[], []]

    def train_dataloader(self):
        return create_loader(shuffle=True)

    def training_step(self, batch):
        self.seeds_by_epoch[self.current_epoch] += get_seeds(batch)
        return self.layer(batch.x).mean()

    def predict_step(self, batch):
        return get_seeds(batch)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01)


def create_trainer(**options):
    return lightning.Trainer(accelerator="cpu", max_epochs=2, barebones=True, **options)


def test_lightning_predicts_every_seed_in_order():
    predictions = create_trainer().predict(SeedRecorder(), create_loader(drop_last=True))
    assert [seed for batch in predictions for seed in batch] == list(range(NODE_COUNT))


def test_accelerate_resamples_in_each_epoch():
    loader = Accelerator(cpu=True).prepare(create_loader(filter_per_worker=False))
    first, second = (
        [(get_seeds(batch), batch.e_id.tolist()) for batch in loader] for _ in range(2)
    )
    assert first != second and [seed for seeds, _ in first for seed in seeds] == list(
        range(NODE_COUNT)
    )


def test_two_ranks_get_disjoint_seeds(tmp_path):
    run_two_ranks(__file__, tmp_path)
    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2))
    assert len(first) == 8 and first[0] != first[1]
    for first_seeds, second_seeds in zip(first, second, strict=True):
        assert sorted(first_seeds + second_seeds) == list(range(NODE_COUNT))


def record_seeds_as_rank(output_directory):
    passes = []
    for has_part in (None, False, True):
        trainer = create_trainer(strategy="ddp", devices=2)
        model = SeedRecorder()
        options = {"seed": 1, "part": (trainer.global_rank, 2)} if has_part else {}
        trainer.fit(model, None if has_part is None else create_loader(shuffle=True, **options))
        passes += model.seeds_by_epoch
    passes.append([seed for batch in trainer.predict(model, create_loader()) for seed in batch])
    loader = Accelerator(cpu=True).prepare(create_loader(shuffle=True))
    passes.append([seed for batch in loader for seed in get_seeds(batch)])
    (output_directory / f"{trainer.global_rank}.json").write_text(json.dumps(passes))
    torch.distributed.barrier()


if __name__ == "__main__":
    join_process_group()
    record_seeds_as_rank(Path(sys.argv[1]))
