# Sticks and buttons are numbered as by ROS's game_controller_node, which is the same for all pads.
# Axes: 0 and 1 left stick, 2 and 3 right stick (left and up are positive), 4 and 5 triggers.
# Buttons: 0 to 3 A, B, X, Y; 9 and 10 shoulders; 11 to 14 pad up, down, left, right.
# `buttons` are [negative, positive]. `scale` is a share of all that the thrusters give on an axis.
surge: {axis: 1, scale: 1.0}                # Positive is ahead,
sway: {axis: 0, scale: -1.0}                # to starboard,
heave: {axis: 3, scale: -0.5}               # down,
roll: {buttons: [13, 14], scale: 0.05}      # starboard down,
pitch: {buttons: [11, 12], scale: 0.08}     # bow up,
yaw: {axis: 2, scale: -0.06}                # and clockwise from above.

dead_zone: 0.08
gain: 0.3            # Multiplies every scale.
depth_hold: true     # Each hold acts while its stick rests.
heading_hold: true
level_hold: true
timeout_s: 0.5       # Of silence, after which the thrusters stop.
