set(strictly COMMAND_ERROR_IS_FATAL ANY)
file(REMOVE_RECURSE ${SCRATCH})
execute_process(COMMAND ${CMAKE_COMMAND} --install ${BUILD} --prefix ${SCRATCH}/installed ${strictly})
file(RENAME ${SCRATCH}/installed ${SCRATCH}/moved)  # no path may be baked in
file(COPY ${EXAMPLE}/ DESTINATION ${SCRATCH}/source)
execute_process(COMMAND ${CMAKE_COMMAND} -S ${SCRATCH}/source -B ${SCRATCH}/build -G ${GENERATOR}
  -DCMAKE_PREFIX_PATH=${SCRATCH}/moved -DCMAKE_CXX_COMPILER=${COMPILER} "-DCMAKE_CXX_FLAGS=-Wall -Wextra -Wpedantic -Werror"
  -DCMAKE_CXX_STANDARD=17 ${strictly})
execute_process(COMMAND ${CMAKE_COMMAND} --build ${SCRATCH}/build ${strictly})

function(expect_output program pattern)
  execute_process(COMMAND ${SCRATCH}/build/${program} OUTPUT_VARIABLE printed ${strictly})
  if(NOT printed MATCHES "${pattern}")
    message(FATAL_ERROR "${program} printed:\n${printed}")
  endif()
endfunction()

expect_output(nms_on_cpu "^box 0 scores 0.9\nbox 2 scores 0.6\n$")
expect_output(lidar_on_cpu "^2 in row 261, column 62\n1 in row 216, column 187\n$")
if(WITH_CUDA)
  expect_output(topk_on_gpu "^(9 at 3\n7 at 1\n|There is no GPU.\n)$")
endif()
