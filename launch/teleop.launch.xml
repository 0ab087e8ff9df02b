<?xml version="1.0"?>
<!-- Fly a BlueROV2 with an event camera. Arguments left empty come from `config`, then the scene. -->
<launch>
  <arg name="backend" default="embedded" description="embedded or stonefish"/>
  <arg name="scene" default="" description="reef (the default), rocky, pool, checkerboard or a .scn file"/>
  <arg name="data_dir" default="" description="Where the files of a .scn are; by default beside it"/>
  <arg name="seed" default="" description="Grows the reef and picks the start; by default 0"/>
  <arg name="camera" default="" description="down (the default) or front"/>
  <arg name="sensor_size" default="" description="WxH; by default 346x260"/>
  <arg name="quality" default="" description="draft, default or reference"/>
  <arg name="device" default="" description="cpu (the default) or cuda"/>
  <arg name="fish" default="false" description="Whether to add schools of fish"/>
  <arg name="pilot" default="joystick" description="joystick or autopilot"/>
  <arg name="joystick" default="" description="The mapping of the sticks; by default config/joystick.yaml"/>
  <arg name="joy" default="true" description="Whether to start the gamepad's driver"/>
  <arg name="rviz" default="true" description="Whether to open RViz"/>
  <arg name="config" default="" description="A YAML file of settings, as for evreef simulate"/>
  <arg name="duration" default="" description="Simulated seconds after which the embedded simulator stops"/>
  <arg name="speed" default="1.0" description="The embedded simulator's top speed, as a multiple of real time"/>
  <arg name="event_type" default="evreef_msgs/msg/EventArray" description="The type of the embedded simulator's events"/>

  <!-- Grows the scene and writes the files that the nodes read. -->
  <let name="options" value="--backend=$(var backend) --pilot=$(var pilot) --fish=$(var fish) --seed=$(var seed) --camera=$(var camera) --sensor-size=$(var sensor_size) --quality=$(var quality) --device=$(var device) --duration=$(var duration)"/>
  <let name="q" value="&quot;"/>
  <let name="files" value="--scene=$(var q)$(var scene)$(var q) --data-dir=$(var q)$(var data_dir)$(var q) --config=$(var q)$(var config)$(var q) --joystick=$(var q)$(var joystick)$(var q)"/>
  <let name="stage" value="$(command '$(var q)$(exec-in-pkg evreef evreef)$(var q) stage $(var options) $(var files)' warn)"/>

  <set_env name="FASTRTPS_DEFAULT_PROFILES_FILE" value="$(env FASTRTPS_DEFAULT_PROFILES_FILE $(find-pkg-share evreef)/config/fastdds.xml)"/>

  <node if="$(equals $(var backend) embedded)" pkg="evreef_sim" exec="simulator" namespace="bluerov2" output="screen" on_exit="shutdown">
    <param name="stage" value="$(var stage)" type="str"/>
    <param name="event_type" value="$(var event_type)"/>
    <param name="speed" value="$(var speed)" type="float"/>
  </node>

  <let if="$(equals $(var backend) stonefish)" name="event_type" value="stonefish_ros2/msg/EventArray"/>
  <node if="$(equals $(var backend) stonefish)" pkg="stonefish_ros2" exec="stonefish_simulator" namespace="stonefish_ros2" output="screen" on_exit="shutdown"
        args="$(var stage) $(var stage)/scene.scn 300.0 800 600 high"/>

  <node pkg="evreef_teleop" exec="teleop" namespace="bluerov2" output="screen">
    <param name="stage" value="$(var stage)" type="str"/>
  </node>

  <group if="$(equals $(var pilot) joystick)">
    <node if="$(var joy)" pkg="joy" exec="game_controller_node" namespace="bluerov2">
      <param name="deadzone" value="0.0"/>
      <param name="autorepeat_rate" value="20.0"/>
    </node>
  </group>

  <node if="$(var fish)" pkg="evreef_boids" exec="boids" namespace="bluerov2" output="screen">
    <param name="stage" value="$(var stage)" type="str"/>
  </node>

  <node pkg="evreef_teleop" exec="preview" namespace="bluerov2" output="screen">
    <param name="event_type" value="$(var event_type)"/>
  </node>

  <group if="$(var rviz)">
    <!-- RViz takes z to be up. -->
    <node pkg="tf2_ros" exec="static_transform_publisher" args="--frame-id map --child-frame-id world_ned --roll 3.141592653589793"/>
    <node pkg="rviz2" exec="rviz2" args="-d $(find-pkg-share evreef)/config/teleop.rviz"/>
  </group>
</launch>
