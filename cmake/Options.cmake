# Flags for all of the project's own code. None reaches a user's.
add_library(perceptops_options INTERFACE)
target_include_directories(perceptops_options INTERFACE ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(perceptops_options INTERFACE
  PERCEPTOPS_WITH_CUDA=$<BOOL:${PERCEPTOPS_WITH_CUDA}> PERCEPTOPS_VERSION="${PROJECT_VERSION}")

# The CPU and the GPU agree only if neither compiler fuses a multiply and an add by itself.
target_compile_options(perceptops_options INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off;-fno-math-errno;-Wall;-Wextra;-Wshadow>"
  "$<$<COMPILE_LANGUAGE:CUDA>:--fmad=false;--expt-relaxed-constexpr;-Xfatbin=-compress-all>"
  "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-ffp-contract=off,-Wall,-Wextra>")
foreach(flag ${PERCEPTOPS_DERIVED_ARCHITECTURES})
  target_compile_options(perceptops_options INTERFACE "$<$<COMPILE_LANGUAGE:CUDA>:${flag}>")
endforeach()

if(PERCEPTOPS_WERROR)
  target_compile_options(perceptops_options INTERFACE
    $<$<COMPILE_LANGUAGE:CXX>:-Werror> $<$<COMPILE_LANGUAGE:CUDA>:--Werror=all-warnings>)
endif()

if(PERCEPTOPS_SANITIZE)
  target_compile_options(perceptops_options INTERFACE
    "$<$<COMPILE_LANGUAGE:CXX>:-fsanitize=${PERCEPTOPS_SANITIZE};-fno-sanitize-recover=all;-g1>")
  target_link_options(perceptops_options INTERFACE -fsanitize=${PERCEPTOPS_SANITIZE})
endif()
