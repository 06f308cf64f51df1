# Finds the files that describe operators: each op.cpp under src/ops, and each source in a folder named nodes.
# A static library drops an object that nothing calls, so the table calls one function in each of them.
set(operator_files ${sources})
list(FILTER operator_files INCLUDE REGEX "/(op|nodes/[^/]*)\\.cpp$")
set(visits "")
foreach(file ${operator_files})
  cmake_path(RELATIVE_PATH file BASE_DIRECTORY ${PROJECT_SOURCE_DIR}/src/ops OUTPUT_VARIABLE name)
  string(MAKE_C_IDENTIFIER rows_of_${name} rows)
  set_property(SOURCE ${file} APPEND PROPERTY COMPILE_DEFINITIONS PERCEPTOPS_ROWS=${rows})
  string(APPEND visits " visit(${rows})")
endforeach()

set(generated ${PROJECT_BINARY_DIR}/generated)
file(CONFIGURE OUTPUT ${generated}/operator_files.h CONTENT "#define PERCEPTOPS_FOR_EACH_ROWS(visit)${visits}\n")
set_property(SOURCE src/core/operators.cpp APPEND PROPERTY INCLUDE_DIRECTORIES ${generated})
