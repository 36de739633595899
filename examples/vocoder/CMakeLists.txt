# The program needs a voice, so speak.py configures it.
set(KILN_VOCODER_VOICE "" CACHE PATH "The folder of the voice.hpp that examples/vocoder/speak.py exported")
set(KILN_VOCODER_SAMPLE_RATE 22050 CACHE STRING "The voice's samples a second")

if(KILN_VOCODER_VOICE)
  configure_file(main.cpp.in main.cpp @ONLY)
  add_executable(vocoder "${CMAKE_CURRENT_BINARY_DIR}/main.cpp")
  target_include_directories(vocoder PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}" "${KILN_VOCODER_VOICE}")
  target_link_libraries(vocoder PRIVATE kiln_development)
  kiln_optimize(vocoder)
endif()

if(KILN_FULL_TESTS)
  add_executable(vocoder_test vocoder_test.cpp)
  target_link_libraries(vocoder_test PRIVATE kiln_test_support)
  target_compile_options(vocoder_test PRIVATE -O0)
  add_test(NAME example.vocoder COMMAND vocoder_test)
endif()
