// Every pass of every operator gives the bits of a serial run, on kiln's executors with 1, 2 and 3 threads.
#include <cfenv>
#include <cstring>
#include <kiln/thread_pool.hpp>
#include <support/buffer.hpp>
#include <support/catch.hpp>

#include "passes.hpp"

#if defined(_OPENMP)
#include <kiln/openmp.hpp>
#endif

namespace {

using kiln::channels_first, kiln::channels_last, kiln::spec;

/// Counts the tasks that an operator offers, since one that kept them all on the caller would prove nothing.
struct counting {
  int count;
  std::function<void(kiln::index_t, const std::function<void(kiln::index_t, int)>&)> forward;
  kiln::index_t offered = 0;

  template <class Executor>
  explicit counting(Executor& inner)
      : count(inner.threads()), forward([&inner](kiln::index_t tasks, const auto& f) { inner.run(tasks, f); }) {}

  [[nodiscard]] int threads() const { return count; }

  void run(kiln::index_t tasks, const std::function<void(kiln::index_t, int)>& f) {
    offered += tasks;
    forward(tasks, f);
  }
};

using pass_list = test::pass_list<counting>;

template <class Executor>
std::string result_of(const pass_list::entry& pass, Executor&& executor) {
  counting counted(executor);
  const test::guarded_bytes scratch(pass.scratch_bytes(counted.threads()));
  for (const test::bytes output : pass.outputs) std::memset(output.data(), 0xff, output.size());
  pass.run(&counted, scratch.span());
  if (counted.threads() > 1) CHECK(counted.offered > 1);
  std::string bits;
  for (const test::bytes output : pass.outputs)
    bits.append(reinterpret_cast<const char*>(output.data()), output.size());
  return bits;
}

void check_same_bits(void (pass_list::*add)()) {
  pass_list list;
  (list.*add)();
  for (const int rounding : {FE_UPWARD, FE_TONEAREST}) {
    std::fesetround(rounding);
    for (const pass_list::entry& pass : list.passes) {
      const std::string wanted = result_of(pass, kiln::serial{});
      for (int threads = 1; threads <= 3; ++threads) {
        INFO(pass.name << " on " << threads << " threads, with rounding mode " << rounding);
        CHECK((result_of(pass, kiln::thread_pool(threads)) == wanted));
#if defined(_OPENMP)
        omp_set_num_threads(threads);
        CHECK((result_of(pass, kiln::openmp{}) == wanted));
#endif
      }
    }
  }
}

}  // namespace

TEST_CASE("deconvolution gives the same bits on any threads") {
  constexpr kiln::deconv_config config{.out_channels = 24, .kernel = 4, .stride = 2, .padding = 1};
  check_same_bits(&pass_list::add_deconv<kiln::deconv<spec<float, channels_last, 1, 20, 45, 51>, config>>);
  constexpr kiln::deconv_config narrow{.out_channels = 2, .kernel = 5, .stride = 2};
  check_same_bits(&pass_list::add_deconv<kiln::deconv<spec<double, channels_first, kiln::dynamic, 9, 20001>, narrow>>);
}

TEST_CASE("batch normalization gives the same bits on any threads") {
  constexpr kiln::batch_norm_config config{.activation = kiln::relu};
  check_same_bits(&pass_list::add_batch_norm<kiln::batch_norm<spec<float, channels_last, 1, 20, 131, 127>, config>>);
  check_same_bits(&pass_list::add_batch_norm<kiln::batch_norm<spec<double, channels_first, kiln::dynamic, 70, 1501>>>);
}

TEST_CASE("pooling gives the same bits on any threads") {
  constexpr kiln::pool_config config{.kernel = 3, .stride = 2, .padding = 1};
  check_same_bits(&pass_list::add_max_pool<kiln::max_pool<spec<float, channels_last, 1, 20, 131, 227>, config>>);
  check_same_bits(&pass_list::add_avg_pool<kiln::avg_pool<spec<float, channels_first, 1, 20, 131, 227>, config>>);
}
