# A PDDL problem as the goal of a scenario.
name: ward
pddl: {domain: domain.pddl, problem: problem.pddl, robots: courier}
world: {failures: {pick: 0.3}}
