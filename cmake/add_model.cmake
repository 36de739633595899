# kiln_add_model(<target> <model> [STREAM | LAYERS] [NAME <name>] [OPTIONS <option>...])
#
# Exports an .onnx or .tflite file when the target is built, and again when the model changes. See docs/tools.md.

function(kiln_add_model target model)
  cmake_parse_arguments(PARSE_ARGV 2 given "STREAM;LAYERS" "NAME" "OPTIONS")
  if(DEFINED given_UNPARSED_ARGUMENTS OR DEFINED given_KEYWORDS_MISSING_VALUES OR (given_STREAM AND given_LAYERS))
    message(FATAL_ERROR "kiln: write kiln_add_model(<target> <model> [STREAM | LAYERS] [NAME <name>] [OPTIONS ...])")
  endif()
  if(NOT DEFINED given_NAME)
    set(given_NAME model)
  elseif(NOT given_NAME MATCHES "^[A-Za-z][A-Za-z0-9_]*$")
    message(FATAL_ERROR "kiln: the NAME '${given_NAME}' cannot be a C++ namespace")
  endif()
  if(given_STREAM)
    list(PREPEND given_OPTIONS --stream)
  elseif(NOT given_LAYERS)
    list(PREPEND given_OPTIONS --network)
  endif()

  # A checkout's own exporter comes first, since it matches the headers.
  if(NOT KILN_EXPORT AND CMAKE_HOST_UNIX AND EXISTS "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../scripts/export")
    set(KILN_EXPORT "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../scripts/export")
  endif()
  find_program(KILN_EXPORT kiln-export DOC "kiln's exporter" REQUIRED NO_CMAKE_FIND_ROOT_PATH)

  # The exporter leaves an unchanged header's time alone, so that new weights compile nothing. Hence the stamp.
  cmake_path(ABSOLUTE_PATH model NORMALIZE)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${target}-models")
  set(stamp "${folder}/${given_NAME}.stamp")
  add_custom_command(
    OUTPUT "${stamp}"
    BYPRODUCTS "${folder}/${given_NAME}.hpp"
    COMMAND "${KILN_EXPORT}" "${model}" -o "${folder}" --name "${given_NAME}" --depfile "${stamp}.d" ${given_OPTIONS}
    COMMAND "${CMAKE_COMMAND}" -E touch "${stamp}"
    DEPENDS "${model}" "${KILN_EXPORT}"
    DEPFILE "${stamp}.d"
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    COMMENT "Exporting ${model}"
    VERBATIM)
  add_custom_target(${target}_${given_NAME}_export DEPENDS "${stamp}")
  add_dependencies(${target} ${target}_${given_NAME}_export)

  string(TOUPPER "${given_NAME}" upper)
  target_compile_definitions(${target} PRIVATE "KILN_${upper}_FOLDER=\"${folder}/${given_NAME}\"")
  target_include_directories(${target} PRIVATE "${folder}")
  set_property(TARGET ${target} APPEND PROPERTY LINK_LIBRARIES kiln::kiln)
endfunction()
