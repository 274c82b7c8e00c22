"""The `model` expert: model-based reinforcement learning with exploration bonuses and change detection."""
