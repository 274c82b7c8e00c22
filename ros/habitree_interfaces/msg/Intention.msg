uint64 id
string name
float64 priority
# waiting, running or suspended
string progress
# The reason why the intention is waiting or suspended.
string reason
