# Penalises dependencies between agents, so the agent that cuts a part also sands it.
include: workshop.yaml
social:
  intricacy: {weight: 1}
