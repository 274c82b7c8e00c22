uint8 BUMPER_FORWARD=1
uint8 BUMPER_BACKWARD=2
std_msgs/Header header
uint8 bumper
float32 cliff
float32 battery
