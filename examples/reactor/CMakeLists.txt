cmake_minimum_required(VERSION 3.24)
set(CMAKE_CUDA_ARCHITECTURES 90-real CACHE STRING "The GPUs to build for")
set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
project(reactor LANGUAGES CUDA)

add_executable(reactor reactor.cu)
target_compile_options(reactor PRIVATE --extended-lambda)
