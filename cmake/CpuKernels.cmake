# A file named *_simd.cpp is built once for each instruction set. They all get the same compiler flags:
# src/cpu/simd.h widens the instruction set for just the code that asks for it.
set(simd_sources ${sources})
list(FILTER simd_sources INCLUDE REGEX "_simd\\.cpp$")

include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" PERCEPTOPS_X86_64)
if(PERCEPTOPS_X86_64)
  foreach(isa AVX2 AVX512)
    string(TOLOWER perceptops_${isa} target)
    add_library(${target} OBJECT ${simd_sources})
    target_compile_definitions(${target} PRIVATE PERCEPTOPS_${isa})
    target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/include)
    target_link_libraries(${target} PRIVATE perceptops_options)
    target_sources(perceptops PRIVATE $<TARGET_OBJECTS:${target}>)
  endforeach()
endif()
