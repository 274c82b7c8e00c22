cmake_minimum_required(VERSION 3.20)
project(irobot_create_msgs)

set(dependency std_msgs)
include(../generate.cmake)
