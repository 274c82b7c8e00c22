<?xml version="1.0"?>
<package format="3">
  <name>habitree_interfaces</name>
  <version>0.1.0</version>
  <description>The action and the services of a habitree executive.</description>
  <maintainer email="habitree@example.org">The habitree developers</maintainer>
  <license>MIT</license>

  <buildtool_depend>ament_cmake</buildtool_depend>
  <buildtool_depend>rosidl_default_generators</buildtool_depend>
  <depend>action_msgs</depend>
  <depend>builtin_interfaces</depend>
  <exec_depend>rosidl_default_runtime</exec_depend>
  <member_of_group>rosidl_interface_packages</member_of_group>

  <export>
    <build_type>ament_cmake</build_type>
  </export>
</package>
