cmake_minimum_required(VERSION 3.20)
project(tf2_msgs)

set(dependency geometry_msgs)
include(../generate.cmake)
