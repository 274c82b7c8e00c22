# Letters, digits and _, at most 100 characters.
string name
# A type of the scenario that is not an agent.
string type
