// What load_npy and save_npy refuse at compile time.
#include <kiln/npy.hpp>

using Plain = kiln::spec<float, kiln::channels_first, 1, 4>;
struct Opaque : kiln::detail::opaque_spec<float, 1, 4> {};

extern const kiln::tensor<Plain> constant;
extern kiln::tensor<Opaque> packed;

void run() {
#if REFUSAL == 1  // expect: load_npy's second argument must be writable
  kiln::check(kiln::load_npy("x.npy", constant));
#endif
#if REFUSAL == 2  // expect: load_npy does not take packed weights
  kiln::check(kiln::load_npy("x.npy", packed));
#endif
#if REFUSAL == 3  // expect: save_npy does not take packed weights
  kiln::check(kiln::save_npy("x.npy", packed));
#endif
}
