# The stamp is the start of the interval that the events fall in.
std_msgs/Header header
uint32 height
uint32 width
Event[] events
