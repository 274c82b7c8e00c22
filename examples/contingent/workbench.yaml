# The robot and Ann each need a fastener. The screw and the glue are quicker for the robot, but Ann may want either, so
# the robot takes the rivet, which she never uses.
name: workbench
types: [part]
facts:
  available: {what: part}
values:
  effort: {what: part}

actions:
  fit: {params: {what: part}, when: available(what), effect: not available(what), duration: effort(what)}
  fit_by_hand: {params: {what: part}, by: ann, when: available(what), effect: not available(what), duration: 5}
  wipe: {duration: 3}

tasks:
  fasten_base:
    methods:
      with_any: {choose: {what: part}, do: fit(what)}
  fasten_lid:
    chosen_by: ann
    methods:
      glued: {do: "fit_by_hand(glue), wipe"}
      screwed: {do: fit_by_hand(screw)}

objects: {robot: robot, ann: human, screw: part, glue: part, rivet: part}
initially:
  - all(available(what) for what in part)
  - effort(screw) = 2, effort(glue) = 4, effort(rivet) = 6
mission: fasten_base, fasten_lid
