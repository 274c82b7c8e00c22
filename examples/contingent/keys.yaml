# The keys are in one of three places, and the door may be locked. No method mentions `look` or `test_door`: the
# planner inserts them where it needs to know.
name: keys
types: [place]
facts:
  keys_at: {where: place}
  locked: {}
  has_keys: {}
  inside: {}

actions:
  look: {params: {where: place}, observes: keys_at(where), duration: 2}
  test_door: {observes: locked}
  take_keys: {params: {where: place}, when: keys_at(where), effect: "not keys_at(where), has_keys", duration: 4}
  unlock: {when: has_keys, effect: not locked, duration: 3}
  go_in: {when: not locked, effect: inside}

tasks:
  enter:
    methods:
      directly: {do: go_in}
      with_keys:
        choose: {where: place}
        when: keys_at(where)
        do: take_keys(where), unlock, go_in

objects: {desk: place, shelf: place, drawer: place}
unknown:
  - locked
  - one_of: keys_at(desk), keys_at(shelf), keys_at(drawer)
mission: enter
