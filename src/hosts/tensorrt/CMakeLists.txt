option(PERCEPTOPS_TENSORRT_OWN_HEADER "Build from our own declaration of TensorRT's interface, even if NVIDIA's is found" OFF)

# NVIDIA's headers, where they are of a release that we know and the CUDA headers that they include are there too.
find_path(TensorRT_INCLUDE_DIR NvInferRuntime.h HINTS ${TensorRT_ROOT} ENV TensorRT_ROOT PATH_SUFFIXES include)
if(TensorRT_INCLUDE_DIR)
  file(STRINGS ${TensorRT_INCLUDE_DIR}/NvInferVersion.h known_major
    REGEX "#define (NV_TENSORRT_MAJOR|TRT_MAJOR_ENTERPRISE) 1[01]( |$)")
  find_package(CUDAToolkit QUIET)
  if(known_major AND CUDAToolkit_FOUND)
    add_library(perceptops_nvidia_headers INTERFACE)
    target_include_directories(perceptops_nvidia_headers SYSTEM INTERFACE
      ${TensorRT_INCLUDE_DIR} ${CUDAToolkit_INCLUDE_DIRS})
    target_compile_definitions(perceptops_nvidia_headers INTERFACE PERCEPTOPS_NVIDIA_HEADERS=1)
  endif()
endif()

# Everything but the entry points, so that tests and fuzzers can link it.
add_library(perceptops_tensorrt_adapter STATIC
  creators.cpp fields.cpp log.cpp plugin.cpp takeover.cpp tensors.cpp versions.cpp)
target_link_libraries(perceptops_tensorrt_adapter PUBLIC perceptops_internal ${CMAKE_DL_LIBS})
string(REPLACE . , version_parts ${PROJECT_VERSION})
target_compile_definitions(perceptops_tensorrt_adapter PUBLIC PERCEPTOPS_VERSION_PARTS=${version_parts})
if(TARGET perceptops_nvidia_headers AND NOT PERCEPTOPS_TENSORRT_OWN_HEADER)
  message(STATUS "perceptops: the TensorRT library is built from the headers in ${TensorRT_INCLUDE_DIR}")
  target_link_libraries(perceptops_tensorrt_adapter PUBLIC perceptops_nvidia_headers)
else()
  message(STATUS "perceptops: the TensorRT library is built from our own header")
endif()

# Neither library may be unloaded: registries keep raw pointers to the creators.
add_library(perceptops_tensorrt SHARED entry_points.cpp)
target_link_libraries(perceptops_tensorrt PRIVATE perceptops_tensorrt_adapter)
target_link_options(perceptops_tensorrt PRIVATE
  LINKER:-z,nodelete LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(perceptops_tensorrt PROPERTIES LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
if(NOT PERCEPTOPS_SANITIZE)
  target_link_options(perceptops_tensorrt PRIVATE LINKER:--no-undefined)
endif()

add_library(perceptops_tensorrt_takeover SHARED take_over_on_load.cpp)
target_include_directories(perceptops_tensorrt_takeover PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(perceptops_tensorrt_takeover PRIVATE perceptops_tensorrt perceptops_options)
target_link_options(perceptops_tensorrt_takeover PRIVATE LINKER:-z,nodelete)
set_target_properties(perceptops_tensorrt_takeover PROPERTIES INSTALL_RPATH $ORIGIN BUILD_RPATH_USE_ORIGIN ON)

set(libraries perceptops_tensorrt perceptops_tensorrt_takeover)
if(SKBUILD)
  install(TARGETS ${libraries} LIBRARY DESTINATION perceptops)
else()
  install(TARGETS ${libraries} LIBRARY)
  install(TARGETS ${libraries} LIBRARY DESTINATION perceptops COMPONENT python EXCLUDE_FROM_ALL)
endif()
