# kiln_optimize(<target> [<source>...])
#
# Compiles those sources of a target, or all of it, with -O2 in a debug build or one without a type. Unoptimized kernels
# are hundreds of times slower. See docs/building.md.

function(kiln_optimize target)
  if(NOT TARGET "${target}")
    message(FATAL_ERROR "kiln: write kiln_optimize(<target> [<source>...]); '${target}' is not a target")
  endif()
  set(option "$<$<OR:$<CONFIG:>,$<CONFIG:Debug>>:-O2>")
  if(ARGN)
    set_property(SOURCE ${ARGN} TARGET_DIRECTORY ${target} APPEND PROPERTY COMPILE_OPTIONS "${option}")
  else()
    target_compile_options(${target} PRIVATE "${option}")
  endif()
endfunction()
