# The navigation task of Renaudo's thesis, chapter 8. For its experts, set decision.preset to chapter-8.
name: navigation
description: A Turtlebot maps an arena, and then learns the way from its corners to a goal in the central corridor
decisions: 2500  # about two hours
decision: {explore: true}
world: {kind: turtlebot}
