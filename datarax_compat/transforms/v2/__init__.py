"""torchvision's v2 transforms, which change a sample's images, masks, boxes and keypoints under one draw."""

from datarax_compat.transforms import _builtin, _core
from datarax_compat.transforms.v2 import _utils as _utils
from datarax_compat.transforms.v2 import functional as functional

InterpolationMode = _core.interpolation.InterpolationMode
check_type = _core.samples.check_type
has_any = _core.samples.has_any
has_all = _core.samples.has_all
get_bounding_boxes = _core.samples.get_bounding_boxes
get_keypoints = _core.samples.get_keypoints
query_chw = _core.samples.query_chw
query_size = _core.samples.query_size
Transform = _core.transform.Transform

Compose = _builtin.containers.ComposeV2
RandomApply = _builtin.containers.RandomApplyV2
RandomChoice = _builtin.containers.RandomChoiceV2
RandomOrder = _builtin.containers.RandomOrderV2
Lambda = _builtin.containers.LambdaV2
Identity = _builtin.containers.Identity

ToTensor = _builtin.conversions.ToTensorV2
PILToTensor = _builtin.conversions.PILToTensorV2
ToImage = _builtin.conversions.ToImage
ToPureTensor = _builtin.conversions.ToPureTensor
ToPILImage = _builtin.conversions.ToPILImageV2
ConvertImageDtype = _builtin.conversions.ConvertImageDtypeV2
ToDtype = _builtin.conversions.ToDtype
Normalize = _builtin.conversions.NormalizeV2

RandomHorizontalFlip = _builtin.flips.RandomHorizontalFlipV2
RandomVerticalFlip = _builtin.flips.RandomVerticalFlipV2

Pad = _builtin.padding.PadV2

RandomCrop = _builtin.crops.RandomCropV2
CenterCrop = _builtin.crops.CenterCropV2
FiveCrop = _builtin.crops.FiveCropV2
TenCrop = _builtin.crops.TenCropV2

Resize = _builtin.resizes.ResizeV2
RandomResizedCrop = _builtin.resizes.RandomResizedCropV2

ScaleJitter = _builtin.zooms.ScaleJitter
RandomShortestSize = _builtin.zooms.RandomShortestSize
RandomResize = _builtin.zooms.RandomResize
RandomZoomOut = _builtin.zooms.RandomZoomOut
RandomIoUCrop = _builtin.zooms.RandomIoUCrop

RandomRotation = _builtin.warps.RandomRotationV2
RandomAffine = _builtin.warps.RandomAffineV2

RandomPerspective = _builtin.distortions.RandomPerspectiveV2
ElasticTransform = _builtin.distortions.ElasticTransformV2

ColorJitter = _builtin.color.ColorJitterV2
RandomPhotometricDistort = _builtin.color.RandomPhotometricDistort
Grayscale = _builtin.color.GrayscaleV2
RandomGrayscale = _builtin.color.RandomGrayscaleV2
RGB = _builtin.color.RGB
RandomChannelPermutation = _builtin.color.RandomChannelPermutation

RandomInvert = _builtin.tone.RandomInvertV2
RandomAutocontrast = _builtin.tone.RandomAutocontrastV2
RandomEqualize = _builtin.tone.RandomEqualizeV2
RandomPosterize = _builtin.tone.RandomPosterizeV2
RandomSolarize = _builtin.tone.RandomSolarizeV2

GaussianBlur = _builtin.filters.GaussianBlurV2
RandomAdjustSharpness = _builtin.filters.RandomAdjustSharpnessV2
GaussianNoise = _builtin.filters.GaussianNoise
JPEG = _builtin.filters.JPEG

RandomErasing = _builtin.pixels.RandomErasingV2
LinearTransformation = _builtin.pixels.LinearTransformationV2

AutoAugmentPolicy = _builtin.policies.AutoAugmentPolicy
AutoAugment = _builtin.policies.AutoAugmentV2
RandAugment = _builtin.policies.RandAugmentV2
TrivialAugmentWide = _builtin.policies.TrivialAugmentWideV2
AugMix = _builtin.policies.AugMixV2

MixUp = _builtin.mixing.MixUp
CutMix = _builtin.mixing.CutMix

ConvertBoundingBoxFormat = _builtin.annotations.ConvertBoundingBoxFormat
ClampBoundingBoxes = _builtin.annotations.ClampBoundingBoxes
SetClampingMode = _builtin.annotations.SetClampingMode
ClampKeyPoints = _builtin.annotations.ClampKeyPoints
SanitizeBoundingBoxes = _builtin.annotations.SanitizeBoundingBoxes
SanitizeKeyPoints = _builtin.annotations.SanitizeKeyPoints

UniformTemporalSubsample = _builtin.videos.UniformTemporalSubsample

from_native = _builtin.bridge.from_native_v2

_core.exports.publish(__name__, "functional")
