"""What happens in LDS: aliasing, liveness, allocation, barriers and wait counts."""
