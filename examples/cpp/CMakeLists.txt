cmake_minimum_required(VERSION 3.25)
project(perceptops_examples LANGUAGES CXX)

find_package(perceptops REQUIRED)

add_executable(nms_on_cpu nms_on_cpu.cpp)
target_link_libraries(nms_on_cpu PRIVATE perceptops::perceptops)

add_executable(lidar_on_cpu lidar_on_cpu.cpp)
target_link_libraries(lidar_on_cpu PRIVATE perceptops::perceptops)

if(perceptops_WITH_CUDA)
  add_executable(topk_on_gpu topk_on_gpu.cpp)
  target_link_libraries(topk_on_gpu PRIVATE perceptops::perceptops CUDA::cudart_static)
endif()
