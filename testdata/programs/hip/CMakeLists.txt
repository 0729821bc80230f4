cmake_minimum_required(VERSION 3.21)
project(hip_app HIP)
set(CMAKE_HIP_STANDARD 17)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_library(steps SHARED steps.hip)
add_executable(main main.hip)
target_link_libraries(main steps)
