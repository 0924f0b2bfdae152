"""Building networks, and reading and writing their checkpoints. Nothing here unpickles code."""

import io
import pickle
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from wresvlm.archs.base import Network
from wresvlm.core.console import log
from wresvlm.core.errors import UserError, did_you_mean, listing
from wresvlm.core.files import check_format, plain, write_bytes
from wresvlm.core.registry import NETWORKS, Block

FORMAT_VERSION = 1
_WRAPPERS = ("params_ema", "params", "state_dict")  # in order of preference
_PREFIXES = re.compile(r"^(module\.|_orig_mod\.)+|(?<=\.)_orig_mod\.")

Weights = Mapping[str, Tensor]


def build_network(block: Block) -> nn.Module:
    """The network that a `network_g` block describes, with start values."""
    return NETWORKS.build(block)


def save_weights(path: str | Path, network_block: Block, params: Weights, params_ema: Weights | None = None) -> None:
    checkpoint = {"format_version": FORMAT_VERSION, "network": plain(network_block)}
    for key, weights in (("params", params), ("params_ema", params_ema)):
        if weights is not None:
            checkpoint[key] = {name: value.detach().cpu().contiguous() for name, value in weights.items()}
    # Through memory, because torch.save reports a full disk as a RuntimeError that does not say so.
    content = io.BytesIO()
    torch.save(checkpoint, content)
    write_bytes(Path(path), content.getbuffer())


def load_weights(net: nn.Module, path: str | Path, *, key: str | None = None, strict: bool = True) -> None:
    """Load our checkpoint, BasicSR's or the authors'. Unless `strict`, entries that do not fit are left out."""
    path = Path(path).expanduser()
    _assign(net, _unwrap(_read(path), key, path), path, strict)


def load_network(
    path: str | Path, block: Block | None = None, *, key: str | None = None, strict: bool = True
) -> nn.Module:
    """A network ready for inference: the one that `block` describes, or else the one that the checkpoint names."""
    path = Path(path).expanduser()
    checkpoint = _read(path)
    net = build_network(block or _stored_block(checkpoint, path))
    _assign(net, _unwrap(checkpoint, key, path), path, strict)
    return net.eval()


def _read(path: Path) -> Mapping[str, Any]:
    try:
        with path.open("rb") as file:
            is_safetensors = file.read(9)[8:] == b"{"  # a JSON header follows its 8-byte length
    except OSError as error:
        raise UserError(f"cannot read the weights {path}: {error.strerror}") from error
    try:
        checkpoint = safetensors.torch.load_file(path) if is_safetensors else torch.load(path, "cpu", weights_only=True)
    except Exception as error:  # a damaged file fails in many ways, from KeyError to struct.error
        if isinstance(error, pickle.UnpicklingError) and "Unsupported global" in str(error):
            raise UserError(
                f"{path} holds pickled Python objects, such as a whole module, and loading those can run any code. "
                "If you trust the file, convert it once, in the folder of the code that wrote it:\n"
                "  net = torch.load(FILE, map_location='cpu', weights_only=False)\n"
                "  torch.save(net.state_dict(), 'weights.pth')  # for a dict, save its entry that holds the weights"
            ) from error
        raise UserError(f"{path} is damaged or is not a checkpoint of PyTorch or safetensors") from error
    if not isinstance(checkpoint, Mapping):
        raise UserError(f"{path} holds a {type(checkpoint).__name__}, not a network's weights")
    if "network" in checkpoint and "format_version" in checkpoint:
        check_format(checkpoint["format_version"], FORMAT_VERSION, path)
    return checkpoint


def _stored_block(checkpoint: Mapping[str, Any], path: Path) -> Block:
    if path.suffix == ".state":
        raise UserError(f"{path} is a training state; the weights are in the run's models folder")
    block = checkpoint.get("network")
    if not isinstance(block, dict) or not isinstance(block.get("type"), str):
        raise UserError(f"{path} does not say which network it is for; give network_g in an option file")
    if "." in block["type"]:
        raise UserError(
            f"{path} is for the network '{block['type']}', and a checkpoint may not choose what is imported. "
            f"If you trust that code, give it in an option file: network_g: {block}"
        )
    return block


def _unwrap(checkpoint: Mapping[str, Any], key: str | None, path: Path) -> Weights:
    wrappers = [name for name in (key, *_WRAPPERS) if name and isinstance(checkpoint.get(name), Mapping)]
    if key and key not in wrappers:
        if key not in _WRAPPERS:
            entries = [str(name) for name, value in checkpoint.items() if isinstance(value, Mapping)]
            raise UserError(f"{path} has no weights under '{key}'; {did_you_mean(key, entries)}")
        if wrappers:  # as in BasicSR, whose option files name a key whether or not the checkpoint has it
            log.warning(f"{path} has no '{key}'; loading '{wrappers[0]}'")
    weights = checkpoint[wrappers[0]] if wrappers else checkpoint
    return {str(name): value for name, value in weights.items() if isinstance(value, Tensor)}


def _assign(net: nn.Module, stored: Weights, path: Path, strict: bool) -> None:
    own = net.state_dict()
    by_bare_name = {_PREFIXES.sub("", name): name for name in own}
    fitting, found, problems = {}, set(), []
    for stored_name, value in stored.items():
        bare = _PREFIXES.sub("", stored_name)
        if bare not in by_bare_name and isinstance(net, Network) and not (bare := net.own_name(bare)):
            continue
        name = by_bare_name.get(bare)
        found.add(name)
        if name is None:
            problems.append(f"{stored_name} is not in the network")
        elif value.shape != own[name].shape:
            problems.append(f"{stored_name} has shape {list(value.shape)}, the network's {list(own[name].shape)}")
        else:
            fitting[name] = value
    problems += [f"{name} is not in the file" for name in own if name not in found]
    kind = type(net).__name__
    if own and not fitting:
        raise UserError(f"no weight in {path} fits this {kind}; check network_g:{listing(problems, 4)}")
    if problems and strict:
        raise UserError(
            f"{path} does not fit this {kind}; check network_g, or set path:strict_load_g to false "
            f"to load what fits:{listing(problems)}"
        )
    if problems:
        log.warning(f"loaded {len(fitting)} of {kind}'s {len(own)} tensors from {path}:{listing(problems)}")
    net.load_state_dict(fitting, strict=False)
