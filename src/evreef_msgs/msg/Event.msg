# From the top left of the image.
uint16 x
uint16 y
builtin_interfaces/Time ts
# True is brighter.
bool polarity
