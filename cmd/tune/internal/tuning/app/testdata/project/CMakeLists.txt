cmake_minimum_required(VERSION 3.24)
project(pipeline CUDA CXX)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CUDA_STANDARD 17)

add_library(scan STATIC scan.cu)
target_include_directories(scan PUBLIC include)

add_executable(pipeline main.cu weigh.cu)
set_target_properties(pipeline PROPERTIES CUDA_SEPARABLE_COMPILATION ON)
target_compile_options(pipeline PRIVATE --extended-lambda)
target_link_libraries(pipeline scan)
