# For a Linux host with X11 or XWayland. See docs/ros.md.
name: evreef
services:
  evreef:
    build:
      context: ..
      dockerfile: docker/Dockerfile
      args:
        BASE_IMAGE: ${BASE_IMAGE:-ros:jazzy}
        BASE_SETUP: ${BASE_SETUP:-/opt/ros/jazzy/setup.bash}
    user: ${HOST_UID:-1000}:${HOST_GID:-1000}
    group_add:
      - ${INPUT_GID:-1000}
    environment:
      DISPLAY: ${DISPLAY:-:0}
      ROS_AUTOMATIC_DISCOVERY_RANGE: LOCALHOST
      SDL_JOYSTICK_DISABLE_UDEV: "1"  # No udev runs in here, so SDL must watch /dev/input itself.
    volumes:
      - /tmp/.X11-unix:/tmp/.X11-unix:ro
      - /dev/input:/dev/input:ro
      - ../data:/data
    device_cgroup_rules:
      - c 13:* r  # Input devices, even those that are plugged in later.
    shm_size: 1gb
    stop_signal: SIGINT
    stop_grace_period: 20s
