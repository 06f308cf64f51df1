foreach(major 10 11)
  add_library(tensorrt_stand_in_${major} SHARED stand_in.cpp)
  target_compile_definitions(tensorrt_stand_in_${major} PRIVATE MAJOR=${major})
  target_compile_options(tensorrt_stand_in_${major} PRIVATE -O0)
  target_link_libraries(tensorrt_stand_in_${major} PRIVATE perceptops_options)
  set_target_properties(tensorrt_stand_in_${major} PROPERTIES
    OUTPUT_NAME nvinfer SOVERSION ${major} LIBRARY_OUTPUT_DIRECTORY stand_in_${major})
endforeach()

# The test host. It opens the libraries at run time, as TensorRT does.
if(NOT TARGET GTest::gtest_main)
  find_package(GTest REQUIRED)
endif()
add_executable(perceptops_tensorrt_tests
  enqueue_test.cpp fields_test.cpp host.cpp junk_test.cpp life_cycle_test.cpp nodes.cpp takeover_test.cpp)
target_compile_options(perceptops_tensorrt_tests PRIVATE -O0)
target_compile_definitions(perceptops_tensorrt_tests PRIVATE
  PLUGIN_LIBRARY="$<TARGET_FILE:perceptops_tensorrt>"
  TAKEOVER_LIBRARY="$<TARGET_FILE:perceptops_tensorrt_takeover>"
  STAND_IN_10="$<TARGET_FILE:tensorrt_stand_in_10>"
  STAND_IN_11="$<TARGET_FILE:tensorrt_stand_in_11>")
target_link_libraries(perceptops_tensorrt_tests PRIVATE perceptops_tensorrt_adapter perceptops_test_support GTest::gtest_main)
add_dependencies(perceptops_tensorrt_tests perceptops_tensorrt_takeover tensorrt_stand_in_10 tensorrt_stand_in_11)
add_test(NAME tensorrt_host COMMAND perceptops_tensorrt_tests)

add_test(NAME tensorrt_exports COMMAND ${CMAKE_COMMAND} -DLIBRARY=$<TARGET_FILE:perceptops_tensorrt>
  -DNM=${CMAKE_NM} -DREADELF=${CMAKE_READELF} -P ${CMAKE_CURRENT_SOURCE_DIR}/check_exports.cmake)

# Without the project's flags: the sanitizers would object to its look at objects that were never built.
add_executable(tensorrt_own_layout layout.cpp)
target_include_directories(tensorrt_own_layout PRIVATE ${PROJECT_SOURCE_DIR}/src)
if(TARGET perceptops_nvidia_headers)
  add_executable(tensorrt_nvidia_layout layout.cpp)
  target_include_directories(tensorrt_nvidia_layout PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_compile_options(tensorrt_nvidia_layout PRIVATE -Wno-deprecated-declarations)
  target_link_libraries(tensorrt_nvidia_layout PRIVATE perceptops_nvidia_headers)
  set(nvidia_layout $<TARGET_FILE:tensorrt_nvidia_layout>)
endif()
add_test(NAME tensorrt_headers_agree COMMAND ${CMAKE_COMMAND} -DOWN=$<TARGET_FILE:tensorrt_own_layout>
  -DNVIDIA=${nvidia_layout} -P ${CMAKE_CURRENT_SOURCE_DIR}/compare_layouts.cmake)
set_tests_properties(tensorrt_headers_agree PROPERTIES SKIP_REGULAR_EXPRESSION "Skipped:")
