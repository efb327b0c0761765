"""Labelled sets, augmentation, training, evaluation and export."""
