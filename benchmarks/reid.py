"""Whether each loss teaches the real network to tell unseen people apart, in a very short training. Needs torch."""

from typing import get_args

import numpy as np

from benchmarks.harness import DATA, table
from trackline.io.tables.files import read_truth
from trackline.train.reid.crops import rank, thin
from trackline.train.settings import Loss, Recipe

STEPS = 40
UNSEEN = (2, 13, 4, 12, 5, 9, 6, 10, 7)
"""People return to pets09 under new ids. These are all the ids of five of them (model-labelled from the crops)."""


def run():
    import torch

    from trackline.train.reid.sources import cut_crops
    from trackline.train.reid.trainer import Trainer

    truth = read_truth(DATA / "video/pets09/gt/gt.txt")
    crops = cut_crops(DATA / "video/pets09/video.avi", truth)
    crops = crops.take(thin(crops.identity, 20))
    held = np.isin(np.unique(truth.id)[crops.identity], UNSEEN)
    training, unseen = crops.take(~held), crops.take(held)

    def ranking(trainer):
        trainer.recalibrate_batch_norm()
        features = trainer.embed(unseen)
        return [f"{figure:.1f}" for figure in rank(unseen, features, unseen, features)[:2]]

    rows = []
    for loss in get_args(Loss):
        trainer = Trainer(training, Recipe(loss=loss, identities=4, pictures=3), torch.device("cpu"))
        rows = rows or [["untrained", *ranking(trainer)]]
        for step in range(STEPS):
            trainer.step(step, STEPS)
        rows.append([loss, *ranking(trainer)])
    table(["loss", "rank-1", "mAP"], rows)
