// Compiled with -ffast-math, for values_test.cpp.
#include <elementwise/functions.hpp>

template <class T>
std::vector<test::function<T>> test::functions_with_fast_math() {
  return all_functions<T>();
}

template std::vector<test::function<float>> test::functions_with_fast_math();
template std::vector<test::function<double>> test::functions_with_fast_math();
