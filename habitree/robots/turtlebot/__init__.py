"""A differential-drive robot with a lidar: its simulator, and navigation for simulated and real robots."""
