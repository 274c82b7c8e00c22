cmake_minimum_required(VERSION 3.20)
project(habitree_ros NONE)

find_package(ament_cmake REQUIRED)

install(PROGRAMS scripts/executive scripts/simulator DESTINATION lib/${PROJECT_NAME})
install(DIRECTORY config launch DESTINATION share/${PROJECT_NAME})

ament_package()
