# The shared libraries open in other people's processes, whose libstdc++ may be older than the compiler's.
# So each carries the parts that it uses, and exports none of them. No C++ object or exception leaves one.
include(CheckLinkerFlag)
check_linker_flag(CXX -static-libstdc++ PERCEPTOPS_HAS_STATIC_LIBSTDCXX)
if(PERCEPTOPS_SANITIZE)  # the sanitizers' runtimes need the shared one
  return()
elseif(NOT PERCEPTOPS_HAS_STATIC_LIBSTDCXX)
  message(WARNING "perceptops: libstdc++.a is missing (Fedora calls it libstdc++-static), so the libraries "
    "will not load beside a libstdc++ older than this compiler's")
  return()
endif()

foreach(library _native perceptops_onnxruntime perceptops_tensorrt perceptops_tensorrt_takeover)
  if(TARGET ${library})
    target_link_options(${library} PRIVATE -static-libstdc++ LINKER:--exclude-libs,ALL LINKER:--gc-sections)
  endif()
endforeach()
if(TARGET _native)
  # The standard library's templates ignore -fvisibility, and would bind to the process's instances.
  set(exports ${PROJECT_BINARY_DIR}/python_exports.map)
  file(CONFIGURE OUTPUT ${exports} CONTENT "{ global: PyInit_*; local: *; };\n")
  target_link_options(_native PRIVATE LINKER:--version-script=${exports})
endif()
