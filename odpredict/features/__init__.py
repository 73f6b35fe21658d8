"""The models' named inputs, and augmentation for training."""
