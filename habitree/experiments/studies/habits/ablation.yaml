# The baselines, and ablations of the default that each disable one component.
include: baselines.yaml
conditions:
  no hope: {decision.model.hope: false}
  no doubt: {decision.model.doubt: false}
  no analogy: {decision.model.analogy: false}
  no surprise: {decision.model.surprise: false}
  no contexts: {decision.model.contexts: false}
  no checks: {decision.arbitration.checks: false}
