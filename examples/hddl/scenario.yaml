# An HDDL problem as the mission of a scenario.
name: post
hddl: {domain: domain.hddl, problem: problem.hddl, robots: Courier}
decision: {experts: htn}
world: {failures: {Load: 0.3}}
