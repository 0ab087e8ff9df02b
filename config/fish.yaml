# The schools of `evreef simulate --fish`. To change them, edit a copy and pass it as --config.
# Every key may be left out; the first school shows the defaults. See docs/fish.md.
fish:
  voxel_m: 0.1                # Of the obstacle map.
  schools:
    - name: sergeants
      species: sergeant       # butterfly, sergeant, snapper or tang.
      model: null             # Your own mesh: nose towards +x, back towards -z.
      texture: null           # Your own skin. Paths are relative to this file.
      scale: 0.13             # Of the model. Ours are 1 m long, so this is the length in metres.
      size: 50                # How many fish.
      beat_hz: 2.2            # Of the tail; 0 keeps the body rigid.
      spawn: null             # [north, east, depth] in metres; by default near the camera's view.
      goal: null              # Where the leader goes first.
      meets_camera: true      # false: roam around the goal, or else the spawn point.
      seed: null              # By default it follows from the run's seed.
      weights:
        alignment: 1.0        # Match the neighbours' velocity.
        cohesion: 1.0         # Move to their middle.
        separation: 1.0       # Keep a distance from them.
        leader: 1.0           # Follow the leader.
        obstacle: 1.0         # Turn away from rock and the surface.
        vehicle: 1.0          # Part around the vehicle.
      radii:
        perception_m: null    # By default 2.5 body lengths.
        separation_m: null    # By default 1.7 body lengths.
        obstacle_m: 0.2       # Where the repulsion from rock begins.
        vehicle_m: 0.65       # Around the lens.
      limits:
        min_speed_m_s: 0.12
        cruise_speed_m_s: 0.3 # Towards a goal, and across the camera's view.
        max_speed_m_s: null   # By default 1.2, or enough to keep up with a faster camera.
        acceleration_m_s2: 2.0
        turn_deg_s: 120.0

    - name: snappers
      species: snapper
      scale: 0.15
      size: 50
      beat_hz: 1.9
