# Effort balancing: with three parts the robot would work 12 s and Ann 9 s. With this rule each works 12 s.
include: workshop.yaml
social:
  effort_balance: {of: [robot, ann], weight: 2}
objects: {rung: part}
mission: make(seat), make(leg), make(rung)
