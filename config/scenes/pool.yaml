# What `evreef simulate pool` starts from. Options and --config override it.
duration_s: 20
sensor: davis346
distortion: [-0.2, 0.06, 0.001, -0.0005, 0]
