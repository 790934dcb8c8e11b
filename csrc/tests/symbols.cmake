# The shared library exports just what its headers declare, and calls nothing that prints or exits.
function(symbols kind out)
  execute_process(COMMAND ${NM} -D -P --${kind}-only ${LIBRARY} OUTPUT_VARIABLE table
                  COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX REPLACE "[ @][^\n]*\n" ";" names "${table}")
  list(REMOVE_ITEM names "")
  list(SORT names)
  set(${out} ${names} PARENT_SCOPE)
endfunction()

file(GLOB headers ${INCLUDE}/*.h)
foreach(header ${headers})
  file(READ ${header} text)
  string(REGEX MATCHALL "\nIRISDEX_API [^(]+" declarations "${text}")
  list(TRANSFORM declarations REPLACE ".*[ *\n](irisdex_[a-z0-9_]+)$" "\\1")
  list(APPEND declared ${declarations})
endforeach()
list(SORT declared)

symbols(defined exported)
if(NOT exported STREQUAL declared)
  message(FATAL_ERROR "exported: ${exported}\ndeclared: ${declared}")
endif()

symbols(undefined called)
list(FILTER called INCLUDE REGEX "^_*(abort|assert_fail|exit|perror|f?puts|v?f?printf(_chk)?|stdout|stderr)$")
if(called)
  message(FATAL_ERROR "the library must not use: ${called}")
endif()
