"""The web viewer: the behaviour tree, robots, plans, facts and events of a live run or a recording."""
