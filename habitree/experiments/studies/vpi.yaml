description: Keramati's value of perfect information, compared with the arbiters of chapter 7
include: chapter-7.yaml
conditions:
  vpi:
    decision: {arbiter: vpi, placement: before, habit: {gamma: 0.95}, model: {gamma: 0.95}}
