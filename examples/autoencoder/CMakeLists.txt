# Pictures are read and written by the parts of examples/upscale.
add_library(autoencoder_parts OBJECT main.cpp pictures.cpp)
target_link_libraries(autoencoder_parts PUBLIC upscale_parts Threads::Threads $<TARGET_NAME_IF_EXISTS:MPI::MPI_CXX>)
target_compile_definitions(autoencoder_parts PUBLIC AUTOENCODER_MPI=$<TARGET_EXISTS:MPI::MPI_CXX>)

add_executable(autoencoder train.cpp)
target_link_libraries(autoencoder PRIVATE autoencoder_parts)
target_compile_definitions(autoencoder PRIVATE AUTOENCODER_REAL=float)
kiln_optimize(autoencoder train.cpp)

# For comparing with PyTorch, and between numbers of ranks.
add_executable(autoencoder_double train.cpp)
target_link_libraries(autoencoder_double PRIVATE autoencoder_parts)
target_compile_definitions(autoencoder_double PRIVATE AUTOENCODER_REAL=double)
set_target_properties(autoencoder_double PROPERTIES EXPORT_COMPILE_COMMANDS OFF) # Or clang-tidy reads train.cpp twice.

if(KILN_FULL_TESTS AND NOT CMAKE_CROSSCOMPILING)
  if(NOT MPI_CXX_FOUND)
    set(kiln_mpirun "")
  endif()
  kiln_add_mpi_test(example.autoencoder bash "${CMAKE_CURRENT_SOURCE_DIR}/command_test.sh" $<TARGET_FILE:autoencoder>
                    $<TARGET_FILE:autoencoder_double> ${kiln_mpirun})
endif()
