# Penalises Ann's idle time while the robot saws, so the robot also does the sanding.
include: workshop.yaml
social:
  wasted_time: {of: ann, weight: 1}
