"""torchvision's datasets, read from the same files, and `Shards` and `ImageTable`."""

from datarax_compat.datasets import utils
from datarax_compat.datasets._wrapper import wrap_dataset_for_transforms_v2
from datarax_compat.datasets.caltech import Caltech101, Caltech256
from datarax_compat.datasets.celeba import CelebA
from datarax_compat.datasets.cifar import CIFAR10, CIFAR100
from datarax_compat.datasets.cityscapes import Cityscapes
from datarax_compat.datasets.clevr import CLEVRClassification
from datarax_compat.datasets.coco import CocoCaptions, CocoDetection
from datarax_compat.datasets.country211 import Country211
from datarax_compat.datasets.dtd import DTD
from datarax_compat.datasets.eurosat import EuroSAT
from datarax_compat.datasets.fakedata import FakeData
from datarax_compat.datasets.fer2013 import FER2013
from datarax_compat.datasets.fgvc_aircraft import FGVCAircraft
from datarax_compat.datasets.flickr import Flickr8k, Flickr30k
from datarax_compat.datasets.flowers102 import Flowers102
from datarax_compat.datasets.folder import DatasetFolder, ImageFolder
from datarax_compat.datasets.food101 import Food101
from datarax_compat.datasets.gtsrb import GTSRB
from datarax_compat.datasets.image_table import ImageTable
from datarax_compat.datasets.imagenet import ImageNet
from datarax_compat.datasets.imagenette import Imagenette
from datarax_compat.datasets.inaturalist import INaturalist
from datarax_compat.datasets.kitti import Kitti
from datarax_compat.datasets.mnist import EMNIST, KMNIST, MNIST, FashionMNIST
from datarax_compat.datasets.oxford_iiit_pet import OxfordIIITPet
from datarax_compat.datasets.pcam import PCAM
from datarax_compat.datasets.places365 import Places365
from datarax_compat.datasets.rendered_sst2 import RenderedSST2
from datarax_compat.datasets.sbd import SBDataset
from datarax_compat.datasets.shards import Shards
from datarax_compat.datasets.stanford_cars import StanfordCars
from datarax_compat.datasets.stl10 import STL10
from datarax_compat.datasets.sun397 import SUN397
from datarax_compat.datasets.svhn import SVHN
from datarax_compat.datasets.vision import VisionDataset
from datarax_compat.datasets.voc import VOCDetection, VOCSegmentation
from datarax_compat.datasets.widerface import WIDERFace

__all__ = [
    "CIFAR10",
    "CIFAR100",
    "DTD",
    "EMNIST",
    "FER2013",
    "GTSRB",
    "KMNIST",
    "MNIST",
    "PCAM",
    "STL10",
    "SUN397",
    "SVHN",
    "CLEVRClassification",
    "Caltech101",
    "Caltech256",
    "CelebA",
    "Cityscapes",
    "CocoCaptions",
    "CocoDetection",
    "Country211",
    "DatasetFolder",
    "EuroSAT",
    "FGVCAircraft",
    "FakeData",
    "FashionMNIST",
    "Flickr8k",
    "Flickr30k",
    "Flowers102",
    "Food101",
    "INaturalist",
    "ImageFolder",
    "ImageNet",
    "ImageTable",
    "Imagenette",
    "Kitti",
    "OxfordIIITPet",
    "Places365",
    "RenderedSST2",
    "SBDataset",
    "Shards",
    "StanfordCars",
    "VOCDetection",
    "VOCSegmentation",
    "VisionDataset",
    "WIDERFace",
    "utils",
    "wrap_dataset_for_transforms_v2",
]
