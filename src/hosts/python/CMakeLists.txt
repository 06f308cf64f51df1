# The extension module perceptops._native.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
if(NOT nanobind_DIR AND NOT nanobind_ROOT)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
    OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_native NB_STATIC NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN perceptops
  attributes.cpp cuda.cpp dlpack.cpp long_way.cpp memory.cpp module.cpp run.cpp short_numpy.cpp short_torch.cpp
  short_way.cpp tables.cpp)
target_link_libraries(_native PRIVATE perceptops_internal)
# Our CUDA runtime must not meet the one that PyTorch or CuPy has loaded.
target_link_options(_native PRIVATE LINKER:--exclude-libs,ALL)
if(PERCEPTOPS_WITH_CUDA)
  target_link_libraries(_native PRIVATE CUDA::cudart_static)
endif()

if(SKBUILD)
  install(TARGETS _native LIBRARY DESTINATION perceptops)
else()
  # Without pip, `cmake --install BUILD --component python --prefix python` completes the source tree's package.
  install(TARGETS _native LIBRARY DESTINATION perceptops COMPONENT python EXCLUDE_FROM_ALL)
endif()
