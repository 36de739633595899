// A libFuzzer target: whatever a file holds, loading it stays in bounds, and a refusal leaves the tensor untouched.
#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <kiln/npy.hpp>
#include <string>

namespace {

template <class Spec>
void load(std::string& contents) {
  using element = typename Spec::element;
  kiln::tensor<Spec> storage;
  const kiln::view<Spec> to = storage;
  std::fill(to.begin(), to.end(), element{7});
  const kiln::detail::open_file file(fmemopen(contents.data(), contents.size(), "rb"));
  if (file == nullptr || kiln::detail::read_npy(file.get(), kiln::detail::as_npy_tensor(to)).ok()) return;
  if (std::count(to.begin(), to.end(), element{7}) != to.size()) std::abort();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  // As a whole file, and as a header whose length is right, so that insertions and deletions reach the parser too.
  std::string file(data, data + size);
  std::string framed("\x93NUMPY\1\0", 8);
  framed.append({static_cast<char>(size), static_cast<char>(size >> 8)}).append(file).append(30, '\x7f');
  for (std::string* contents : {&file, &framed}) {
    load<kiln::spec<kiln::float16, kiln::blocked<4>, 1, 2, 3>>(*contents);
    load<kiln::spec<std::int8_t, kiln::channels_last, 1, 2, 3>>(*contents);
  }
  return 0;
}
