"""Settings, parameters and presets of the decision layer."""
