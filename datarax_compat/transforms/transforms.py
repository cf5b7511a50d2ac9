"""torchvision's `transforms.transforms`: every v1 transform but the AutoAugment family."""

from datarax_compat.transforms import _builtin, _core

InterpolationMode = _core.interpolation.InterpolationMode
_setup_size = _core.private_helpers.setup_size

Compose = _builtin.containers.ComposeV1
RandomApply = _builtin.containers.RandomApplyV1
RandomChoice = _builtin.containers.RandomChoiceV1
RandomOrder = _builtin.containers.RandomOrderV1
Lambda = _builtin.containers.LambdaV1

ToTensor = _builtin.conversions.ToTensorV1
PILToTensor = _builtin.conversions.PILToTensorV1
ToPILImage = _builtin.conversions.ToPILImageV1
ConvertImageDtype = _builtin.conversions.ConvertImageDtypeV1
Normalize = _builtin.conversions.NormalizeV1

RandomHorizontalFlip = _builtin.flips.RandomHorizontalFlipV1
RandomVerticalFlip = _builtin.flips.RandomVerticalFlipV1

Pad = _builtin.padding.PadV1

RandomCrop = _builtin.crops.RandomCropV1
CenterCrop = _builtin.crops.CenterCropV1
FiveCrop = _builtin.crops.FiveCropV1
TenCrop = _builtin.crops.TenCropV1

Resize = _builtin.resizes.ResizeV1
RandomResizedCrop = _builtin.resizes.RandomResizedCropV1

RandomRotation = _builtin.warps.RandomRotationV1
RandomAffine = _builtin.warps.RandomAffineV1

RandomPerspective = _builtin.distortions.RandomPerspectiveV1
ElasticTransform = _builtin.distortions.ElasticTransformV1

ColorJitter = _builtin.color.ColorJitterV1
Grayscale = _builtin.color.GrayscaleV1
RandomGrayscale = _builtin.color.RandomGrayscaleV1

RandomInvert = _builtin.tone.RandomInvertV1
RandomAutocontrast = _builtin.tone.RandomAutocontrastV1
RandomEqualize = _builtin.tone.RandomEqualizeV1
RandomPosterize = _builtin.tone.RandomPosterizeV1
RandomSolarize = _builtin.tone.RandomSolarizeV1

GaussianBlur = _builtin.filters.GaussianBlurV1
RandomAdjustSharpness = _builtin.filters.RandomAdjustSharpnessV1

RandomErasing = _builtin.pixels.RandomErasingV1
LinearTransformation = _builtin.pixels.LinearTransformationV1

_core.exports.publish(__name__)

# torchvision has it here, but not in `__all__`.
RandomTransforms = _builtin.containers.RandomTransforms
