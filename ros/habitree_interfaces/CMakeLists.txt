cmake_minimum_required(VERSION 3.20)
project(habitree_interfaces)

find_package(ament_cmake REQUIRED)
find_package(builtin_interfaces REQUIRED)
find_package(rosidl_default_generators REQUIRED)

rosidl_generate_interfaces(${PROJECT_NAME}
  action/Task.action
  msg/Data.msg
  msg/Intention.msg
  msg/Match.msg
  msg/Object.msg
  srv/CancelIntention.srv
  srv/ListIntentions.srv
  srv/Query.srv
  srv/Update.srv
  DEPENDENCIES builtin_interfaces
)

ament_export_dependencies(rosidl_default_runtime)
ament_package()
