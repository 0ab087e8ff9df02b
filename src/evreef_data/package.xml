<?xml version="1.0"?>
<package format="3">
  <name>evreef_data</name>
  <version>0.3.0</version>
  <description>Events, poses, cameras, sequences and message bytes</description>
  <maintainer email="evreef@example.org">The evreef authors</maintainer>
  <license>MIT</license>

  <exec_depend>rclpy</exec_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
