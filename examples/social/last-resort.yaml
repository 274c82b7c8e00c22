# Sawing without switching off is used only if no other method applies.
include: workshop.yaml
social:
  last_resort:
    - method: cut_out.by_machine
      weight: 100
