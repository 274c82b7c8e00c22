description: A robot and a human clear a table
include: htn.yaml
scenario: clean-table
set: {decisions: 300}
periods:
  first episode: {stop: 1, unit: episodes}
  episodes 6 to 20: {start: 5, stop: 20, unit: episodes}
