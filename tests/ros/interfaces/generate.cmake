# Builds one of the test-only packages beside this file. Each declares a subset of an upstream package that has no
# wheel, with upstream's names, types and constants. Definitions that differ by distribution are in a subdirectory named
# after it. The caller sets `dependency` to the message package that the definitions refer to.

find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(${dependency} REQUIRED)

set(definitions)
foreach(directory ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/$ENV{ROS_DISTRO})
  file(GLOB files RELATIVE ${directory} CONFIGURE_DEPENDS ${directory}/msg/* ${directory}/srv/* ${directory}/action/*)
  list(TRANSFORM files PREPEND ${directory}:)
  list(APPEND definitions ${files})
endforeach()

rosidl_generate_interfaces(${PROJECT_NAME} ${definitions} DEPENDENCIES ${dependency})
ament_package()
