"""Train on two hosts over a slow link, and time the two ways of averaging gradients.

The hosts are network namespaces of this machine, so it needs Linux, root, `ip` and `tc`. They reach only each other.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

from wresvlm.archs.base import to_device
from wresvlm.archs.weights import build_network
from wresvlm.engine.ranks import averaging_gradients
from wresvlm.utils import distributed
from wresvlm.utils.device import release_memory

ROOT = Path(__file__).parents[1]
HOSTS = {f"wresvlm{os.getpid()}{end}": f"10.99.0.{number}" for number, end in enumerate("ab", 1)}


def _ip(words: str) -> None:
    subprocess.run(["ip", *words.split()], check=True)


@contextmanager
def linked_hosts(megabits: int) -> Iterator[None]:
    first, second = HOSTS
    try:
        for host in HOSTS:
            _ip(f"netns add {host}")
        _ip(f"link add link0 netns {first} type veth peer name link0 netns {second}")
        for host, address in HOSTS.items():
            for words in f"address add {address}/24 dev link0", "link set link0 up", "link set lo up":
                _ip(f"-n {host} {words}")
            _ip(f"netns exec {host} tc qdisc add dev link0 root tbf rate {megabits}mbit burst 256kb latency 50ms")
        yield
    finally:
        for host in HOSTS:
            subprocess.run(["ip", "netns", "delete", host], check=False)


def on_both(*program: object) -> None:
    """With one rank on each, which is given its place as Slurm or torchrun would give it."""
    job = {"MASTER_ADDR": next(iter(HOSTS.values())), "MASTER_PORT": "29500", "WORLD_SIZE": "2", "LOCAL_RANK": "0"}
    job |= {"LOCAL_WORLD_SIZE": "1", "GLOO_SOCKET_IFNAME": "link0", "OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
    ranks = [
        subprocess.Popen(
            ["ip", "netns", "exec", host, sys.executable, *map(str, program)],
            env=os.environ | job | {"RANK": str(rank)},
        )
        for rank, host in enumerate(HOSTS)
    ]
    if any([rank.wait() for rank in ranks]):  # noqa: C419 (both are waited for)
        sys.exit("a rank failed")


def train_and_resume(photos: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        recipe = "-m", "wresvlm", "train", "-opt", ROOT / "options/train/mean_teacher_small.yml", "--force_yml"
        own = f"data_root={photos}", f"path:experiments_root={scratch}", "logger:save_checkpoint_freq=4"
        brief = "train={total_iter: 8, warmup_iter: -1}"
        on_both(*recipe, *own, brief, "name=whole")
        on_both(*recipe, *own, brief, "name=resumed", f"path:resume_state={scratch}/whole/training_states/4.state")
        whole, resumed = (torch.load(f"{scratch}/{name}/models/net_g_8.pth")["params"] for name in ("whole", "resumed"))
    print("the resumed run equals the whole one:", all(torch.equal(whole[key], resumed[key]) for key in whole))


def compare_averaging(side: int, turns: int = 3) -> None:
    """On each rank: the full MSBDN's forward and backward pass, with its 125 MB of gradients averaged in each way."""
    device = distributed.start(0)
    alone, wrapped = (to_device(build_network({"type": "MSBDN"}), device) for _ in range(2))
    parallel = averaging_gradients({"g": wrapped}, lambda images: {"l_": wrapped(images)})
    networks = {"no averaging": alone, "one message": alone, "DistributedDataParallel": parallel}
    images = torch.rand(2, side, side, 3).movedim(3, 1)
    seconds: dict[str, list[float]] = {name: [] for name in networks}
    for _ in range(1 + turns):
        for name, network in networks.items():
            distributed.gather(None)
            started = time.perf_counter()
            ((network(images)["l_"] if network is parallel else network(images)) - images).abs().mean().backward()
            if name == "one message":
                distributed.average([each.grad for each in network.parameters() if each.grad is not None])
            seconds[name].append(time.perf_counter() - started)
            network.zero_grad()
    if distributed.is_main():
        print(", ".join(f"{name} {statistics.median(each[1:]):.2f} s" for name, each in seconds.items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="laid out for the small recipes")
    parser.add_argument("--megabits", type=int, default=1000, help="a second, in each direction")
    parser.add_argument("--side", type=int, default=128, help="of the crops whose step is timed")
    arguments = parser.parse_args()
    if "RANK" in os.environ:
        compare_averaging(arguments.side)
        release_memory()
        return distributed.finish()
    with linked_hosts(arguments.megabits):
        train_and_resume(arguments.photos.absolute())
        on_both(__file__, *sys.argv[1:])


if __name__ == "__main__":
    main()
