// The rest of a user's program, which stays fit for a debugger.
bool layer_is_right();
bool layer_is_optimized();

int main() {
#if defined(__OPTIMIZE__)
  return 2;
#else
  return layer_is_right() && layer_is_optimized() ? 0 : 1;
#endif
}
