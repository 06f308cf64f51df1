# Gives nvcc's flags for the GPUs that have no code paths of their own. They need machine code all the same,
# since a driver cannot compile the PTX of a newer toolkit. It is made from an earlier architecture's PTX,
# which spares the slower half of a compilation.
function(derived_architectures result nvcc processor)
  set(wanted 100 120)  # Blackwell
  if(processor MATCHES "aarch64|arm64")
    list(APPEND wanted 87 101 110)  # Orin, and Thor as CUDA 12 and CUDA 13 number it
  endif()
  list(SORT wanted COMPARE NATURAL)
  execute_process(COMMAND ${nvcc} --list-gpu-code OUTPUT_VARIABLE known COMMAND_ERROR_IS_FATAL ANY)
  set(flags "")
  foreach(architecture ${wanted})
    set(source 90)
    if(architecture LESS source)
      set(source 80)
    endif()
    if(known MATCHES "sm_${architecture}\n")
      list(APPEND flags --generate-code=arch=compute_${source},code=sm_${architecture})
    endif()
  endforeach()
  set(${result} ${flags} PARENT_SCOPE)
endfunction()
