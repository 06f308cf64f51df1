include(Headers.cmake)
if(NOT PERCEPTOPS_ONNXRUNTIME_INCLUDE_DIR)
  return()
endif()

add_library(perceptops_onnxruntime MODULE
  api.cpp attributes.cpp custom_op.cpp kernel.cpp library.cpp shape_inference.cpp tensorrt_provider.cpp)
target_include_directories(perceptops_onnxruntime SYSTEM PRIVATE ${PERCEPTOPS_ONNXRUNTIME_INCLUDE_DIR})
target_link_libraries(perceptops_onnxruntime PRIVATE perceptops_internal ${CMAKE_DL_LIBS})

# ONNX Runtime closes the library with its last session, but the operator tables are made only once.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(perceptops_onnxruntime PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete)
set_target_properties(perceptops_onnxruntime PROPERTIES LINK_DEPENDS ${exports})

if(SKBUILD)
  install(TARGETS perceptops_onnxruntime LIBRARY DESTINATION perceptops)
else()
  install(TARGETS perceptops_onnxruntime LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
