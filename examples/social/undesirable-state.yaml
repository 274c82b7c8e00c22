# Penalises states in which the saw is left running.
include: workshop.yaml
social:
  undesirable_states:
    - when: saw_running and any(sanded(what) for what in part)
      weight: 5
