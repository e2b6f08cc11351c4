"""Targets, augmentation, losses and the training loop."""
