# A name under the scenario's `data`, and its arguments: "pose_of(cup_7)".
string atom
# A message type, such as geometry_msgs/msg/PoseStamped, or empty for a text.
string type
# The message's fields in YAML or JSON, or the text. If `type` and `value` are empty, the data is deleted.
string value
