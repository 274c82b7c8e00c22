# The cooking problem of HATP/EHDA: the robot salts the water and lights the stove, and Ann fetches the pasta and pours
# it. The benchmark varies the positions, the facts, Ann's beliefs, and who is listed first.
name: cooking
types: [place]
facts:
  at: {who: agent, where: place}
  pasta_at: {where: place}
  holds_pasta: {}
  salted: {}
  lit: {}
  poured: {}

actions:
  walk:
    params: {who: agent, here: place, there: place}
    by: who
    when: at(who, here)
    effect: not at(who, here), at(who, there)
  salt: {when: "at(robot, kitchen)", effect: salted}
  light: {when: "at(robot, kitchen)", effect: lit}
  take:
    params: {where: place}
    by: ann
    when: at(ann, where), pasta_at(where)
    effect: not pasta_at(where), holds_pasta
  pour:
    by: ann
    when: at(ann, kitchen), holds_pasta, salted, lit
    effect: not holds_pasta, poured

tasks:
  reach:
    params: {who: agent, there: place}
    methods:
      stay: {when: "at(who, there)"}
      go: {choose: {here: place}, when: "at(who, here), here != there", do: "walk(who, here, there)"}
  add_salt:
    methods:
      needed: {when: not salted, do: "reach(robot, kitchen), salt"}
      finished: {when: salted}
  light_stove:
    methods:
      needed: {when: not lit, do: "reach(robot, kitchen), light"}
      finished: {when: lit}
  get_pasta:
    chosen_by: ann
    methods:
      fetch: {choose: {where: place}, when: pasta_at(where), do: "reach(ann, where), take(where)"}
  pour_pasta:
    chosen_by: ann
    methods:
      here: {when: "at(ann, kitchen)", do: pour}
      after_walking: {when: "at(ann, room)", do: "walk(ann, room, kitchen), pour"}

beliefs:
  ann: {sees: "any(at(ann, where) and at(robot, where) for where in place)"}

objects: {robot: robot, ann: human, kitchen: place, room: place}
overlap: true
done: poured
