# The ground atom, such as "at(turtle, dock)", or the name of an object.
string atom
# The object that each variable of the query stands for, in the order of their first occurrences.
string[] bindings
# The number of a value, and otherwise 1.
float64 value 1.0
# The payload of a data atom: its message type and its fields in JSON, or an empty type and its text.
string data_type
string data
