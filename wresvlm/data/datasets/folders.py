"""Photos on disk, with or without ground truth."""

from dataclasses import dataclass
from typing import ClassVar

from wresvlm.core.errors import UserError
from wresvlm.core.registry import DATASETS
from wresvlm.core.schema import DataPath
from wresvlm.data.datasets.base import ImageSet, Sample
from wresvlm.data.images import Image, list_images, read_image
from wresvlm.data.layout import find_folder
from wresvlm.data.list_files import read_list, read_pair_list
from wresvlm.data.pairing import PairingRule, ground_truth_border, pair_names


@DATASETS.register
@dataclass(kw_only=True, eq=False)
class SingleImageDataset(ImageSet):
    paired: ClassVar[bool] = False

    dataroot_lq: DataPath
    meta_info_file: DataPath | None = None
    annotations: DataPath | None = None  # Pascal VOC files, for the detection score

    def find(self) -> list[Sample]:
        folder = find_folder(self.dataroot_lq)
        names = read_list(self.meta_info_file, folder) if self.meta_info_file else list_images(folder)
        return [Sample(name, folder / name) for name in names]


@DATASETS.register
@dataclass(kw_only=True, eq=False)
class PairedImageDataset(ImageSet):
    dataroot_lq: DataPath
    dataroot_gt: DataPath
    meta_info_file: DataPath | None = None
    pairing: PairingRule | None = None  # inferred from the names unless given
    filename_tmpl: str = "{}"  # BasicSR's: the input's stem, with {} for the ground truth's

    def find(self) -> list[Sample]:
        inputs, truths = find_folder(self.dataroot_lq), find_folder(self.dataroot_gt)
        if self.meta_info_file:
            pairs = read_pair_list(self.meta_info_file, inputs, truths, self.pairing, self.filename_tmpl)
        elif inputs.resolve() == truths.resolve():
            raise UserError(f"dataroot_lq and dataroot_gt are both {inputs}; that needs a meta_info_file of pairs")
        else:
            pairs = pair_names(list_images(inputs), list_images(truths), self.pairing, self.filename_tmpl)
        paths = {truth: truths / truth for truth in set(pairs.values())}
        return [Sample(name, inputs / name, paths[truth]) for name, truth in pairs.items()]

    def read(self, sample: Sample) -> tuple[Image, Image]:
        assert sample.gt is not None
        lq, gt = read_image(sample.lq), read_image(sample.gt)
        border = ground_truth_border(lq.shape[:2], gt.shape[:2], sample.lq, sample.gt)
        return lq, gt[border : border + lq.shape[0], border : border + lq.shape[1]]
