"""Which layout each tensor and descriptor gets."""
