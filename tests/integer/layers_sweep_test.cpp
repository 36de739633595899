// Integer-only layers against plain loops. -DKILN_TEST_INTEGER_LAYERS=200 draws more of them.
#include <deque>
#include <integer/layer_check.hpp>
#include <support/buffer.hpp>
#include <support/catch.hpp>
#include <support/executors.hpp>
#include <tuple>

#if !defined(KILN_TEST_INTEGER_LAYERS)
#define KILN_TEST_INTEGER_LAYERS 14
#endif

TEST_CASE("integer-only layers give the bits of their definition") {
  test::for_share_of<KILN_TEST_INTEGER_LAYERS>([]<int I>() {
    std::deque<test::guarded_bytes> buffers;
    const auto memory = [&](std::size_t bytes, std::size_t /*alignment*/) {
      using enum test::guarded_bytes::guard;
      return buffers.emplace_back(bytes, I % 3 == 2 ? before : after).span().data();
    };
    std::tuple<kiln::serial, test::reversed_threads> executors{{}, {3}};
    const test::layer_fault fault = test::check_layer<I, false>(memory, std::get<I % 2>(executors));
    INFO("layer " << I << ", regime " << fault.regime << ", at " << fault.place << ": got " << fault.got << ", wanted "
                  << fault.wanted);
    CHECK(fault.what == nullptr);
    for (const test::guarded_bytes& buffer : buffers) CHECK(buffer.margins_intact());
  });
}
