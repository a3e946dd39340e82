"""Train MAPPO with BenchMARL on a task. Its CSV log gains the regret.

pip install . benchmarl                  # in an environment of its own: it pins TorchRL below 0.12
python examples/train_benchmarl.py       # --short only checks that everything runs
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from benchmarl.algorithms import MappoConfig
from benchmarl.environments.pettingzoo.common import PettingZooClass
from benchmarl.experiment import Experiment, ExperimentConfig
from benchmarl.models import MlpConfig
from torchrl.envs import PettingZooWrapper

import fccma2b_env


class BanditTask(PettingZooClass):
    """One of our tasks, as BenchMARL takes it."""

    def get_env_fun(self, seed: int, **_: Any) -> Callable:
        options = {"reward_mode": "regret", "regret_in_infos": True}
        return lambda: PettingZooWrapper(
            fccma2b_env.parallel_env(self.name, **options), return_state=True, seed=seed
        )

    def supports_discrete_actions(self) -> bool:
        return True

    def has_state(self) -> bool:
        return True

    def log_info(self, batch: Any) -> dict[str, float]:
        regret = batch["next", "agent", "info", "regret"][batch["next", "done"].squeeze(-1)]
        return {"collection/regret": regret.sum().item() / len(regret)}


parser = argparse.ArgumentParser(description="Train MAPPO with BenchMARL.")
parser.add_argument("--short", action="store_true", help="train on a single batch of episodes")
is_short = parser.parse_args().short
horizon = fccma2b_env.scenario("small-v0").horizon
torch.set_num_threads(1)

config = ExperimentConfig.get_from_yaml()
config.loggers = ["csv"]  # the default also logs online
config.save_folder = Path("results", "benchmarl")
config.save_folder.mkdir(parents=True, exist_ok=True)
config.evaluation = config.render = config.prefer_continuous_actions = False
config.gamma = 0.9
config.lr = 1e-3
config.max_n_iters = 1 if is_short else 30
config.on_policy_n_envs_per_worker = 2
config.on_policy_n_minibatch_iters = 4
config.on_policy_collected_frames_per_batch = horizon * (2 if is_short else 8)

model = MlpConfig.get_from_yaml()
model.num_cells = [64, 64]
task = BanditTask("small-v0", {"max_cycles": horizon})
experiment = Experiment(task, MappoConfig.get_from_yaml(), model, seed=0, config=config)
experiment.run()
(log,) = experiment.folder_name.rglob("collection_regret.csv")
regrets = [float(line.split(",")[1]) for line in log.read_text().split()]
print(f"The regret of a training episode went from {regrets[0]:.1f} to {regrets[-1]:.1f}.")
