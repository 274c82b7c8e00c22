# The guest's drink may need the last milk, and the robot does not know which cupboard has the cups.
name: breakfast
types: [cupboard]
objects: {chef: robot, guest: human, upper: cupboard, lower: cupboard}
facts:
  has_milk:
  is_hot:
  ordered_tea:
  ordered_cocoa:
  has_cups: {where: cupboard}
initially: has_milk
unknown:
  - one_of: [has_cups(upper), has_cups(lower)]
actions:
  cook_with_milk: {by: chef, when: has_milk, effect: not has_milk, duration: 10, cost: 10}
  cook_with_water: {by: chef, duration: 14}
  heat_on_stove: {by: chef, effect: is_hot, duration: 8}
  order_tea: {by: guest, effect: ordered_tea, duration: 3}
  order_cocoa: {by: guest, effect: ordered_cocoa, duration: 3}
  boil_kettle: {by: chef, effect: is_hot, duration: 14}
  open: {params: {where: cupboard}, by: chef, observes: has_cups(where), duration: 2}
  take_cup: {params: {where: cupboard}, by: chef, when: has_cups(where), duration: 2}
  pour_tea: {by: chef, when: ordered_tea and is_hot, duration: 3}
  pour_cocoa: {by: chef, when: ordered_cocoa and has_milk, effect: not has_milk, duration: 3}
tasks:
  cook_porridge:
    methods:
      creamy: {do: cook_with_milk()}
      plain: {do: cook_with_water()}
  use_stove:                      # only while it is still on
    methods:
      heat_water: {do: heat_on_stove()}
      switch_off: {do: idle()}
  idle:
    methods: {nothing: {}}
  order:
    chosen_by: guest
    methods:
      tea: {when: not (ordered_tea or ordered_cocoa), do: order_tea()}
      cocoa: {when: not (ordered_tea or ordered_cocoa), do: order_cocoa()}
      done: {when: ordered_tea or ordered_cocoa}
  get_cup:
    methods:
      take: {choose: {where: cupboard}, when: has_cups(where), do: take_cup(where)}
  serve:
    methods:
      hot_tea: {when: ordered_tea and is_hot, do: pour_tea()}
      tea: {when: ordered_tea and not is_hot, do: "boil_kettle(), pour_tea()"}
      cocoa: {when: ordered_cocoa, do: pour_cocoa()}
mission: [cook_porridge(), use_stove(), order(), get_cup(), serve()]
