include(FetchContent)
set(BUILD_GMOCK OFF)
set(INSTALL_GTEST OFF)
FetchContent_Declare(GTest
  GIT_REPOSITORY https://github.com/google/googletest GIT_TAG v1.15.2 GIT_SHALLOW ON SYSTEM FIND_PACKAGE_ARGS)
FetchContent_MakeAvailable(GTest)

# Test code should be quick to compile: little optimisation, and a folder's files as one, unless
# they reuse names and must stay APART.
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-O1>)
function(add_folder target folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  target_sources(${target} PRIVATE ${sources})
  if(NOT APART IN_LIST ARGN)
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
    set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${folder})
  endif()
endfunction()

# An object library, as nothing calls the files in cases/: each adds its operator's suite before main().
add_library(perceptops_test_support OBJECT)
add_folder(perceptops_test_support support)
add_folder(perceptops_test_support reference)
add_folder(perceptops_test_support cases APART)
target_include_directories(perceptops_test_support PUBLIC .)
target_link_libraries(perceptops_test_support PUBLIC perceptops_internal Threads::Threads)
if(PERCEPTOPS_WITH_CUDA)
  target_link_libraries(perceptops_test_support PUBLIC CUDA::cudart_static)
endif()

# The conformance suite: every operator, type, device, kernel and instruction set against plain references.
add_executable(perceptops_tests)
add_folder(perceptops_tests conformance)
if(PERCEPTOPS_WITH_CUDA)
  target_sources(perceptops_tests PRIVATE conformance/neighbours.cu)
endif()
target_link_libraries(perceptops_tests PRIVATE perceptops_test_support GTest::gtest)
add_test(NAME conformance COMMAND perceptops_tests --gtest_filter=-*heavy*)
foreach(shard 0 1 2)
  add_test(NAME conformance_heavy_${shard} COMMAND perceptops_tests --gtest_filter=*heavy*)
  set_tests_properties(conformance_heavy_${shard} PROPERTIES
    ENVIRONMENT "GTEST_TOTAL_SHARDS=3;GTEST_SHARD_INDEX=${shard}")
endforeach()

add_executable(perceptops_core_tests)
add_folder(perceptops_core_tests core)
target_link_libraries(perceptops_core_tests PRIVATE perceptops_test_support GTest::gtest_main)
add_test(NAME core COMMAND perceptops_core_tests)
set_tests_properties(core PROPERTIES ENVIRONMENT PERCEPTOPS_NUM_THREADS=4)

add_subdirectory(../fuzz fuzz)
add_subdirectory(../install install)
