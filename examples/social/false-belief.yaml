# False beliefs: while Ann is absent, the robot moves the sugar and the soap. It informs her about the sugar, because
# that belief affects how she makes tea, but not about the soap.
name: false-belief
types: [item, place]
facts:
  lies: {what: item, where: place}
  has: {who: human, what: item}
  present: {who: human}

actions:
  move:
    params: {what: item, here: place, there: place}
    when: lies(what, here)
    effect: not lies(what, here), lies(what, there)
    duration: 4
  come_in:
    params: {who: human}
    by: who
    effect: present(who)
    duration: 3
  take:
    params: {who: human, what: item, where: place}
    by: who
    when: present(who) and lies(what, where)
    effect: not lies(what, where), has(who, what)
    duration: 2

tasks:
  sweeten:
    params: {who: human}
    chosen_by: who                # predicted, not commanded: the first method that she believes to be applicable
    methods:
      with_sugar:
        choose: {where: place}
        when: lies(sugar, where)
        do: take(who, sugar, where)
      with_honey:
        choose: {where: place}
        when: lies(honey, where)
        do: take(who, honey, where)

beliefs:
  ann:
    initially: not lies(honey, shelf)     # a false belief that does not affect her actions
    sees: present(ann)

objects: {robot: robot, ann: human, sugar: item, honey: item, soap: item, table: place, shelf: place}
initially: lies(sugar, table), lies(soap, table), lies(honey, shelf)
mission: move(sugar, table, shelf), move(soap, table, shelf), come_in(ann), sweeten(ann)
done: has(ann, sugar) or has(ann, honey)
