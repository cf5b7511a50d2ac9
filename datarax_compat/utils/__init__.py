"""`torch.utils.data`, and the helpers of `torchvision.utils`."""
