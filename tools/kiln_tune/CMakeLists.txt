# Finds or fetches xsimd as kiln's build does, for a compiler that does not see it already.
cmake_minimum_required(VERSION 3.21...3.31)
project(kiln_tune LANGUAGES CXX)

add_subdirectory("${KILN_SOURCE}" kiln)
file(GENERATE OUTPUT includes.txt CONTENT "$<JOIN:$<TARGET_PROPERTY:kiln,INTERFACE_SYSTEM_INCLUDE_DIRECTORIES>,\n>")
